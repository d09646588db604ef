// Package forward has the parts of the forward proxy that know nothing of agents
// or calls: which hosts it serves, their certificates, and the two kinds of tunnel.
// Package gate decides who may open one.
package forward

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// The ports that a host stands for if the config gives it none.
const (
	PortHTTP  = 80
	PortHTTPS = 443
)

// An Address is a host and a port, each in its one spelling.
type Address struct {
	Host string // a name in lowercase with no final dot, or an IP address
	Port uint16
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// A name's last label starts with a letter, since resolvers take 127.1 and 0x7f000001 for addresses.
var hostName = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

const maxHostName = 253

var errAddress = errors.New("it must be a name in ASCII or an IP address, with or without a port")

// ParseAddress reads HOST or HOST:PORT. If there is no port, it gives the usual one.
func ParseAddress(text string, usual uint16) (Address, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port, err = net.SplitHostPort(text + ":")
	}
	if err != nil || len(host) > maxHostName+1 || strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		return Address{}, errAddress
	}
	a := Address{Host: strings.TrimSuffix(strings.ToLower(host), "."), Port: usual}
	if port != "" {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return Address{}, errAddress
		}
		a.Port = uint16(n)
	}
	if hostName.MatchString(a.Host) && !strings.HasPrefix(text, "[") {
		return a, nil
	}
	ip, err := netip.ParseAddr(host)
	if err != nil || ip.Zone() != "" {
		return Address{}, errAddress
	}
	a.Host = ip.Unmap().String()
	return a, nil
}

// UsualPort is the port of a URL that names none.
func UsualPort(https bool) uint16 {
	if https {
		return PortHTTPS
	}
	return PortHTTP
}

// IsHost reports whether a request's Host header names a.
func (a Address) IsHost(header string, https bool) bool {
	if header == a.Host && a.Port == UsualPort(https) && !strings.Contains(header, ":") {
		return true // nearly every request
	}
	named, err := ParseAddress(header, UsualPort(https))
	return err == nil && named == a
}

// isServerName reports whether a TLS client that sends this SNI means a. For an IP address, most send none.
func (a Address) isServerName(name string) bool {
	if name == "" {
		_, err := netip.ParseAddr(a.Host)
		return err == nil
	}
	named, err := ParseAddress(name, 0)
	return err == nil && named == Address{Host: a.Host}
}
