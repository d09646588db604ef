package forward

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"strings"
	"testing"
	"time"
)

func TestAnAddressHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"API.Shop.test": "api.shop.test:443", "shop.test.:0443": "shop.test:443", "shop.test:": "shop.test:443",
		"[::1]": "[::1]:443", "[0:0::1]:80": "[::1]:80", "[::ffff:127.0.0.1]:80": "127.0.0.1:80",
		"": "", ".": "", "a..test": "", "shop.test..": "", "shop.test:0": "", "shop.test:65536": "", "shop.test:+443": "", "shop.test:https": "",
		"127.1": "", "0x7f000001": "", "2130706433": "", "[fe80::1%eth0]:1": "", "[shop.test]": "", "::1": "", "*.shop.test": "",
		"me@shop.test": "", "shop.test/a": "", "shop.test\r\n": "", "\u212Aey.test": "", strings.Repeat("a.", 130) + "test": "",
	} {
		a, err := ParseAddress(text, PortHTTPS)
		if (err != nil) != (want == "") || err == nil && a.String() != want {
			t.Errorf("%q is %v, %v; want %q", text, a, err, want)
		}
	}
}

func TestRoutes(t *testing.T) {
	var rs Routes
	if err := errors.Join(rs.AddTunnels("*.shop.test", "files.shop.test", "git.test:22"), rs.AddGate("pay", "pay.shop.test:8443", "bank.test")); err != nil {
		t.Fatal(err)
	}
	pay, exact, wild := Route{Gate: "pay"}, Route{Unread: true}, Route{Unread: true, PublicOnly: true}
	for text, want := range map[string]Route{
		"bank.test:443": pay, "bank.test:80": pay, "pay.shop.test:8443": pay, "files.shop.test:443": exact, "git.test:22": exact, "cdn.shop.test:443": wild,
		"bank.test:8443": {}, "pay.shop.test:443": {}, "git.test:443": {}, "cdn.shop.test:22": {},
		"shop.test:443": {}, "a.b.shop.test:443": {}, "myshop.test:443": {}, "www.bank.test:443": {},
	} {
		a, err := ParseAddress(text, 0)
		if got := rs.Find(a); err != nil || got != want {
			t.Errorf("%s has %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, bad := range []string{"*", "*.test", "*.127.0.0.1", "a.*.shop.test", "https://shop.test", "BANK.test:22"} {
		if rs.AddTunnels(bad) == nil {
			t.Errorf("tunnel takes %s", bad)
		}
	}
	for _, bad := range []string{"*.bank.test", "bank.test:443", "git.test"} {
		if rs.AddGate("other", bad) == nil {
			t.Errorf("for_host takes %s", bad)
		}
	}
}

func TestAWildcardReachesOnlyPublicAddresses(t *testing.T) {
	for address, public := range map[string]bool{
		"192.0.2.1:443": true, "[2001:db8::1]:443": true,
		"127.0.0.1:443": false, "[::1]:443": false, "0.0.0.0:443": false, "10.0.0.1:443": false, "169.254.0.1:80": false,
		"100.64.0.1:443": false, "[fd00::1]:443": false, "[::ffff:10.0.0.1]:443": false,
	} {
		if err := checkPublic(address); (err == nil) != public {
			t.Errorf("%s: %v", address, err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	own, _ := ParseAddress(listener.Addr().String(), 0)
	if _, err := new(Config).Dial(t.Context(), own, Route{Unread: true, PublicOnly: true}); !errors.Is(err, ErrNotPublic) {
		t.Errorf("dialing loopback gave %v", err)
	}
}

func TestTheAuthoritySignsOnlyForGatesAndRenews(t *testing.T) {
	now := time.Now()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, IsCA: true, BasicConstraintsValid: true, NotAfter: now.AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	var rs Routes
	if err := errors.Join(err, rs.AddGate("pay", "pay.test", "127.0.0.1"), rs.AddTunnels("model.test")); err != nil {
		t.Fatal(err)
	}
	root, _ = x509.ParseCertificate(der)
	a, roots := NewAuthority(root, key, &rs), x509.NewCertPool()
	roots.AppendCertsFromPEM(a.PEM())

	for _, host := range []string{"pay.test", "127.0.0.1"} {
		for _, at := range []time.Time{now, now.Add(23 * time.Hour), now.AddDate(0, 1, 0)} {
			c, err := a.certificate(host, at)
			if err == nil {
				_, err = c.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: at.Add(2 * time.Hour)})
			}
			if err != nil {
				t.Errorf("%s at %v: %v", host, at, err)
			}
		}
	}
	for _, host := range []string{"model.test", "other.test"} {
		if _, err := a.certificate(host, now); err == nil {
			t.Errorf("it signed for %s", host)
		}
	}
}
