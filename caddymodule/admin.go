package caddymodule

import (
	"cmp"
	"log/slog"
	"reflect"

	"github.com/caddyserver/caddy/v2"
)

// warnOfOpenAdmin says so if Caddy's admin endpoint, which asks for no
// credential, is on TCP. A module is not given that part of the config, so it
// is read by reflection; if that fails, the operator is warned all the same.
func warnOfOpenAdmin(ctx caddy.Context, log *slog.Logger) {
	var admin caddy.AdminConfig
	if field := reflect.ValueOf(ctx).FieldByName("cfg"); field.IsValid() && field.Type() == reflect.TypeFor[*caddy.Config]() {
		if config := (*caddy.Config)(field.UnsafePointer()); config != nil && config.Admin != nil {
			admin = *config.Admin
		}
	}
	listen := expand(cmp.Or(admin.Listen, caddy.DefaultAdminListen))
	if address, err := caddy.ParseNetworkAddress(listen); admin.Disabled || err == nil && address.IsUnixNetwork() {
		return
	}
	log.Warn("THE ADMIN ENDPOINT IS ON TCP: any program that reaches it, an agent included, can remove the gate. "+
		"Put `admin unix/./admin.sock|0600` or `admin off` in the global options", "address", listen)
}
