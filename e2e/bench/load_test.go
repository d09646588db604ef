package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// A load is a fixed number of POSTs over kept-alive connections. Its client is
// a few lines over TCP, so that the cores go to what is being measured.
type load struct {
	urls        []string // connections are spread over them
	connections int
	count       int
	want        string // in each response's body

	dial func(host string) (net.Conn, error) // if not plain TCP

	// request returns the n'th request's own header lines, and its body.
	request func(connection, n int) (header string, body []byte)
}

// run returns the requests per second, and the median time that one took.
func (l load) run(b *testing.B) (rate float64, median time.Duration) {
	b.Helper()
	var next atomic.Int64
	var workers sync.WaitGroup
	took, failures := make([]float64, l.count), make([]error, l.connections)
	start := time.Now()
	for c := range l.connections {
		workers.Go(func() { failures[c] = l.work(c, &next, took) })
	}
	workers.Wait()
	elapsed := time.Since(start)
	for _, err := range failures {
		if err != nil {
			b.Fatal(err)
		}
	}
	return float64(l.count) / elapsed.Seconds(), time.Duration(series(took).median())
}

func (l load) work(connection int, next *atomic.Int64, took []float64) error {
	_, url, _ := strings.Cut(l.urls[connection%len(l.urls)], "://")
	host, path, _ := strings.Cut(url, "/")
	if l.dial == nil {
		l.dial = dialTCP
	}
	conn, err := l.dial(host)
	if err != nil {
		return err
	}
	defer conn.Close()
	fixed := "POST /" + path + " HTTP/1.1\r\nHost: " + host + "\r\nContent-Type: application/json\r\n"
	in, head, reply := bufio.NewReader(conn), []byte(nil), new(bytes.Buffer)
	for n := int(next.Add(1) - 1); n < l.count; n = int(next.Add(1) - 1) {
		header, body := l.request(connection, n)
		head = append(append(append(head[:0], fixed...), header...), "Content-Length: "...)
		head = append(strconv.AppendInt(head, int64(len(body)), 10), "\r\n\r\n"...)
		start := time.Now()
		if err := conn.SetDeadline(start.Add(testkit.Patience)); err != nil {
			return err
		}
		if _, err := (&net.Buffers{head, body}).WriteTo(conn); err != nil {
			return err
		}
		ok, err := readResponse(in, reply)
		took[n] = float64(time.Since(start))
		if err != nil || !ok || !bytes.Contains(reply.Bytes(), []byte(l.want)) {
			return errors.Join(fmt.Errorf("%s answered %.300q", path, reply), err)
		}
	}
	return nil
}

func dialTCP(host string) (net.Conn, error) { return net.Dial("tcp", host) }

// readResponse reports whether the status was 200.
func readResponse(in *bufio.Reader, body *bytes.Buffer) (ok bool, err error) {
	body.Reset()
	line, err := in.ReadSlice('\n')
	ok, length := bytes.HasPrefix(line, []byte("HTTP/1.1 200")), int64(-1)
	for err == nil && len(line) > 2 {
		if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("Content-Length")) {
			length, _ = strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		}
		line, err = in.ReadSlice('\n')
	}
	if err != nil {
		return false, err
	}
	if length >= 0 {
		_, err = io.CopyN(body, in, length)
	} else if _, err = body.ReadFrom(httputil.NewChunkedReader(in)); err == nil {
		_, err = in.ReadSlice('\n')
	}
	return ok, err
}
