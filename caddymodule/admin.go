package caddymodule

import (
	"cmp"
	"log/slog"
	"reflect"

	"github.com/caddyserver/caddy/v2"
)

// wholeConfig returns the config that is being loaded. Caddy gives a module
// only its own part, so it is read by reflection. If that fails, it is empty.
func wholeConfig(ctx caddy.Context) *caddy.Config {
	field := reflect.ValueOf(ctx).FieldByName("cfg")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*caddy.Config]() || field.IsNil() {
		return new(caddy.Config)
	}
	return (*caddy.Config)(field.UnsafePointer())
}

// warnOfOpenAdmin warns if Caddy's admin endpoint, which asks for no credential, is on TCP.
func warnOfOpenAdmin(ctx caddy.Context, log *slog.Logger) {
	admin := cmp.Or(wholeConfig(ctx).Admin, new(caddy.AdminConfig))
	listen := expand(cmp.Or(admin.Listen, caddy.DefaultAdminListen))
	if address, err := caddy.ParseNetworkAddress(listen); admin.Disabled || err == nil && address.IsUnixNetwork() {
		return
	}
	log.Warn("THE ADMIN ENDPOINT IS ON TCP: any program that reaches it, an agent included, can remove the gate. "+
		"Put `admin unix/./admin.sock|0600` or `admin off` in the global options", "address", listen)
}
