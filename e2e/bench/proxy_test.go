package bench

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// inPairs measures a case and its base in many short rounds, in alternating order, after one that only warms up.
func inPairs(pairs int, base, other func() float64) (bases, others series) {
	for pair := range pairs + 1 {
		if pair%2 == 0 {
			bases = append(bases, base())
		}
		others = append(others, other())
		if pair%2 == 1 {
			bases = append(bases, base())
		}
	}
	return bases[1:], others[1:]
}

func pairRow(name string, bases, others series) {
	ratios := others.over(bases)
	row(name, fmt.Sprintf("%.0f", bases.median()), fmt.Sprintf("%.0f", others.median()),
		fmt.Sprintf("%.2f (%.2f to %.2f)", ratios.median(), ratios.quantile(0.25), ratios.quantile(0.75)))
}

// BenchmarkProxy calls one gate in two ways: at its own TLS site, and through the forward proxy.
func BenchmarkProxy(b *testing.B) {
	t := newTool(b)
	c := t.config("")
	gate := strings.Replace(c.Site, "{\n", "{\nfor_host api.shop.test\n", 1)
	c.Site, c.Sites = "countersign_proxy", `https://localhost:{{port "tls"}} {`+"\ntls internal\n"+gate+"\n}"
	c.Global += "\nstorage file_system {{.Dir}}/caddy\nservers {\nprotocols h1 h2\n}"
	g := testkit.Start(b, c)
	roots := x509.NewCertPool()
	for _, path := range []string{"caddy/pki/authorities/local/root.crt", "data/pki/authorities/proxy/root.crt"} {
		root, err := os.ReadFile(filepath.Join(g.Dir, path))
		testkit.Must(b, err)
		roots.AppendCertsFromPEM(root)
	}

	site := fmt.Sprint("127.0.0.1:", g.Port("tls"))
	toSite := func(string) (net.Conn, error) {
		return tls.Dial("tcp", site, &tls.Config{RootCAs: roots, ServerName: "localhost"})
	}
	toProxy := func(host string) (net.Conn, error) {
		conn, err := dialTCP(strings.TrimPrefix(g.URL, "http://"))
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(conn, "CONNECT %s:443 HTTP/1.1\r\nHost: %[1]s:443\r\nProxy-%s\r\n", host, asAgent)
		_, err = http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect})
		return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: host}), err
	}
	testkit.Eventually(b, "the site's certificate", func() bool {
		conn, err := toSite("")
		return err == nil && conn.Close() == nil
	})
	rate := func(origin string, dial func(string) (net.Conn, error)) func() float64 {
		return func() float64 {
			l := identified(origin+"/allowed", randomIDs(*requests/2))
			l.dial = dial
			rate, _ := t.receives(b, l)
			return rate
		}
	}

	pairs := 5 * *rounds
	table(fmt.Sprintf("The forward proxy at %d connections, %d pairs, with the ratio's quartiles:", connections, pairs), "Case", "Requests/s at a TLS site", "Through the proxy", "Of the site")
	bases, others := inPairs(pairs, rate(fmt.Sprint("https://localhost:", g.Port("tls")), toSite), rate("https://api.shop.test", toProxy))
	pairRow("`allow` with a condition", bases, others)
	verify(b, g)
}
