package forward

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/countersign-proxy/countersign/internal/api"
)

// ErrServerName ends a tunnel whose client did not begin TLS with the host that it named in CONNECT.
var ErrServerName = errors.New("the TLS server name is not the host of the tunnel")

// A Tunnel is a client's connection, once its CONNECT has been accepted.
type Tunnel struct {
	net.Conn
	to     Address
	config *Config
	ahead  []byte // read from Conn, and not yet from the Tunnel
}

// Accept takes over the connection of a CONNECT, and tells the client to go on.
func (c *Config) Accept(w http.ResponseWriter, to Address) (*Tunnel, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	ahead, _ := buffered.Peek(buffered.Reader.Buffered()) // a client need not wait for the answer
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Tunnel{Conn: conn, to: to, config: c, ahead: slices.Clone(ahead)}, nil
}

// Refuse answers a CONNECT, with the problem's detail in the status line too, since most
// clients show nothing else of the answer. The detail must be one line of ASCII.
func Refuse(w http.ResponseWriter, p *api.Problem) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.Write(w)
		return
	}
	defer conn.Close()
	answer := p.Response()
	answer.Header.Set("Countersign-Status", p.Code)
	res := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: p.Status, Status: "Countersign: " + p.Detail, Header: answer.Header, Close: true,
		ContentLength: int64(len(answer.Body)), Body: io.NopCloser(bytes.NewReader(answer.Body)),
	}
	var whole bytes.Buffer
	_ = res.Write(&whole)      // a buffer takes it all
	_, _ = whole.WriteTo(conn) // it fails only if the client has gone
}

func (t *Tunnel) Read(p []byte) (int, error) {
	if len(t.ahead) == 0 {
		return t.Conn.Read(p)
	}
	n := copy(p, t.ahead)
	t.ahead = t.ahead[n:]
	return n, nil
}

// startsTLS waits for the client's first byte, and leaves it to be read.
func (t *Tunnel) startsTLS() (bool, error) {
	const handshakeRecord = 22
	var first [1]byte
	if _, err := io.ReadFull(t, first[:]); err != nil {
		return false, err
	}
	t.ahead = append(first[:], t.ahead...)
	return first[0] == handshakeRecord, nil
}
