package forward

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"syscall"
	"time"

	"github.com/countersign-proxy/countersign/internal/identity"
)

const dialTimeout = 30 * time.Second

// ErrNotPublic is why Dial refuses a name that only a wildcard matched.
var ErrNotPublic = errors.New("a wildcard's host has an address that is not public")

// A Remote is a connection to an unread host. It closes once nothing has passed for the idle time.
type Remote struct {
	net.Conn
	idle   time.Duration
	timer  *time.Timer
	closed context.Context
	close  context.CancelFunc
}

// Dial connects to an address whose route is unread.
func (c *Config) Dial(ctx context.Context, to Address, route Route) (*Remote, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if route.PublicOnly {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error { return checkPublic(resolved) }
	}
	conn, err := dialer.DialContext(ctx, "tcp", to.String())
	if err != nil {
		return nil, err
	}
	r := &Remote{Conn: conn, idle: c.Idle()}
	r.closed, r.close = context.WithCancel(context.Background())
	r.timer = time.AfterFunc(r.idle, func() { r.close(); conn.Close() })
	return r, nil
}

// sharedSpace is RFC 6598's, which clouds and overlay networks use inside.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func checkPublic(resolved string) error {
	address, err := netip.ParseAddrPort(resolved)
	if ip := address.Addr().Unmap(); err != nil || !ip.IsGlobalUnicast() || ip.IsPrivate() || sharedSpace.Contains(ip) {
		return ErrNotPublic
	}
	return nil
}

func (r *Remote) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	r.passed(n)
	return n, err
}

func (r *Remote) Write(p []byte) (int, error) {
	n, err := r.Conn.Write(p)
	r.passed(n)
	return n, err
}

func (r *Remote) passed(n int) {
	if n > 0 {
		r.timer.Reset(r.idle)
	}
}

// Close may be called more than once.
func (r *Remote) Close() error {
	r.timer.Stop()
	r.close()
	return r.Conn.Close()
}

// Relay copies bytes both ways until the remote host has no more, the tunnel is idle, or ctx is done.
func (t *Tunnel) Relay(ctx context.Context, remote *Remote) error {
	defer context.AfterFunc(ctx, func() { remote.Close() })()
	context.AfterFunc(remote.closed, func() { t.Close() }) // the client may be neither reading nor writing

	sent := make(chan error, 1)
	go func() {
		err := t.checkHello()
		if err == nil {
			_, err = io.Copy(remote, t)
		}
		if half, ok := remote.Conn.(*net.TCPConn); err != nil || !ok || half.CloseWrite() != nil {
			remote.Close()
		}
		sent <- err
	}()
	_, _ = io.Copy(t, remote) // however it ends, the tunnel does
	remote.Close()
	return <-sent
}

// checkHello refuses TLS for another host than the tunnel's, since one server may have many.
// It leaves what it reads to be read again.
func (t *Tunnel) checkHello() error {
	secure, err := t.startsTLS()
	switch {
	case err != nil:
		return err
	case !secure && t.to.Port == PortHTTPS:
		return ErrServerName
	case !secure:
		return nil
	}
	agreed, tap := false, &wiretap{Conn: t}
	_ = tls.Server(tap, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		agreed = t.to.isServerName(hello.ServerName)
		return nil, io.EOF // the hello is all that is wanted
	}}).Handshake()
	t.ahead = append(tap.heard.Bytes(), t.ahead...)
	if !agreed {
		return cmp.Or(tap.err, ErrServerName)
	}
	return nil
}

// A wiretap keeps what is read, and drops what is written.
type wiretap struct {
	net.Conn
	heard bytes.Buffer // crypto/tls bounds a hello
	err   error
}

func (w *wiretap) Read(p []byte) (n int, _ error) {
	n, w.err = io.TeeReader(w.Conn, &w.heard).Read(p)
	return n, w.err
}

func (w *wiretap) Write(p []byte) (int, error) { return len(p), nil }

// Pass sends the remote host one request that came with no CONNECT, and relays its answer.
// If it returns an error, it has written nothing.
func Pass(w http.ResponseWriter, r *http.Request, remote *Remote) (err error) {
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
			pr.Out.Header.Del(identity.TokenHeader)
		},
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return remote, nil },
			DisableKeepAlives: true, DisableCompression: true,
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler:  func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
	}
	proxy.ServeHTTP(w, r)
	return err
}
