package forward

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// A Route is what the proxy does with an address. The zero value refuses it.
type Route struct {
	Gate   string // the gate that takes its requests
	Unread bool   // it is let through with no gate

	// PublicOnly is set if a wildcard matched. Whoever controls such a name could
	// point it into the gate's own network.
	PublicOnly bool
}

// Routes holds every for_host and tunnel of a config. The zero value refuses every address.
type Routes struct {
	byAddress map[Address]Route // a wildcard's Host starts with "*."
	byHost    map[string]Route  // one of each host's routes
}

// AddGate gives a gate the requests for a host.
func (rs *Routes) AddGate(gate string, hosts ...string) error {
	for _, host := range hosts {
		if strings.Contains(host, "*") {
			return fmt.Errorf("for_host %.80q: name each host, since all of a gate's requests go to its one upstream", host)
		}
		if err := rs.add("", host, Route{Gate: gate}); err != nil {
			return fmt.Errorf("for_host %.80q: %w", host, err)
		}
	}
	return nil
}

// AddTunnels lets hosts through unread. A first label of * stands for any one label.
func (rs *Routes) AddTunnels(patterns ...string) error {
	for _, pattern := range patterns {
		host, wild := strings.CutPrefix(pattern, "*.")
		if err := rs.add(strings.TrimSuffix(pattern, host), host, Route{Unread: true, PublicOnly: wild}); err != nil {
			return fmt.Errorf("tunnel %.80q: %w", pattern, err)
		}
	}
	return nil
}

func (rs *Routes) add(wildcard, host string, route Route) error {
	a, err := ParseAddress(host, 0)
	if err != nil {
		return fmt.Errorf("%w, and no scheme or path", err)
	}
	if _, err := netip.ParseAddr(a.Host); wildcard != "" && (err == nil || !strings.Contains(a.Host, ".")) {
		return errors.New("a wildcard needs a domain, as in *.example.com")
	}
	a.Host = wildcard + a.Host
	if rs.byAddress == nil {
		rs.byAddress, rs.byHost = map[Address]Route{}, map[string]Route{}
	}
	if other, found := rs.byHost[a.Host]; found && other.Unread != route.Unread {
		return fmt.Errorf("%s is in both for_host and tunnel, which would be a way round its gate", a.Host)
	}
	rs.byHost[a.Host] = route
	ports := []uint16{a.Port}
	if a.Port == 0 {
		ports = []uint16{PortHTTPS, PortHTTP}
	}
	for _, a.Port = range ports {
		if other, found := rs.byAddress[a]; found && other != route {
			return fmt.Errorf("the gate %s has it too, and a host can have only one", other.Gate)
		}
		rs.byAddress[a] = route
	}
	return nil
}

// Find goes by the text of the address alone. No wildcard matches a host that has a gate, on any port.
func (rs *Routes) Find(a Address) Route {
	if route, found := rs.byAddress[a]; found || rs.byHost[a.Host].Gate != "" {
		return route
	}
	_, domain, _ := strings.Cut(a.Host, ".")
	return rs.byAddress[Address{"*." + domain, a.Port}]
}

// HasGate reports whether some gate has that host.
func (rs *Routes) HasGate(host string) bool { return rs.byHost[host].Gate != "" }
