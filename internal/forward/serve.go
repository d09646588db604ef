package forward

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// firstRequestGrace is how long a tunnel that is to end waits for its first request.
const firstRequestGrace = time.Second

// Serve ends the client's TLS, and gives its requests to a server that is for this tunnel
// alone. Some clients tunnel http:// URLs too, so it also takes plain HTTP.
//
// It returns when the connection has closed. Once ctx is done, that is as soon as the requests in it are answered.
func (t *Tunnel) Serve(ctx context.Context, authority *Authority, server *http.Server) error {
	defer t.Close()
	conn, err := t.greet(ctx, authority)
	if err != nil {
		return err
	}

	begun, closed := make(chan struct{}), make(chan struct{})
	begin, handler := sync.OnceFunc(func() { close(begun) }), server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		begin()
		handler.ServeHTTP(w, r)
	})
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			close(closed)
		}
	}
	server.IdleTimeout, server.ReadHeaderTimeout = t.config.Idle(), min(t.config.Idle(), time.Minute)
	_ = server.Serve(&oneConn{conn: conn, addr: conn.LocalAddr()}) // it returns once it has taken conn

	select {
	case <-closed:
		return nil
	case <-ctx.Done():
	}
	// A server that is shutting down drops a request unanswered, and no client tries again on a new connection.
	select {
	case <-closed:
	case <-begun:
	case <-time.After(firstRequestGrace):
		return nil
	}
	go func() { _ = server.Shutdown(context.Background()) }() // it polls, so closed tells sooner
	<-closed
	return nil
}

// greet returns the connection on which the client's requests come.
func (t *Tunnel) greet(ctx context.Context, authority *Authority) (net.Conn, error) {
	_ = t.SetDeadline(time.Now().Add(t.config.greeting())) // if it fails, so will the read
	defer t.SetDeadline(time.Time{})                       //nolint:errcheck // likewise
	defer context.AfterFunc(ctx, func() { _ = t.SetDeadline(time.Now().Add(firstRequestGrace)) })()
	if secure, err := t.startsTLS(); err != nil || !secure {
		return t, err
	}
	conn := tls.Server(t, &tls.Config{
		MinVersion:             tls.VersionTLS12,
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true, // their keys would end with this tunnel
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if !t.to.isServerName(hello.ServerName) {
				return nil, ErrServerName
			}
			return authority.certificate(t.to.Host, time.Now())
		},
	})
	return conn, conn.Handshake()
}

// oneConn is a listener that has one connection to give.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if l.conn == nil {
		return nil, net.ErrClosed
	}
	conn, l.conn = l.conn, nil
	return conn, nil
}

func (l *oneConn) Addr() net.Addr { return l.addr }
func (l *oneConn) Close() error   { return nil }
