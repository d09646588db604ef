package agentenv

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/countersign-proxy/countersign/internal/disk"
)

const openSSLBundle = "SSL_CERT_FILE"

// bundleVariables each name a file of the roots that some programs trust.
var bundleVariables = []string{
	openSSLBundle, // OpenSSL, Go, httpx, Ruby
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO", "DENO_CERT",
}

// systemBundles are where systems keep their roots: Debian and Alpine, Fedora, SUSE, macOS and the BSDs.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// UsualRoots returns the file of the roots that unread hosts are verified by, or "" if it finds none.
func (e Env) UsualRoots() string {
	if own := e.Get(openSSLBundle); own != "" {
		return own
	}
	for _, path := range systemBundles {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Trust makes the common runtimes trust ca as well as what they did. Most take one file in
// place of the system's, so it writes bundles in dir, each named for its content.
func (e *Env) Trust(ca []byte, dir string) error {
	usual, written := e.UsualRoots(), map[string]string{}
	for _, name := range bundleVariables {
		roots := cmp.Or(e.Get(name), usual)
		if written[roots] == "" {
			var err error
			if written[roots], err = writeBundle(dir, roots, ca); err != nil {
				return fmt.Errorf("adding the proxy's CA to %s: %w", name, err)
			}
		}
		e.set(name, written[roots])
	}
	return nil
}

func writeBundle(dir, roots string, ca []byte) (string, error) {
	var bundle []byte
	if roots != "" {
		text, err := os.ReadFile(roots)
		if err != nil {
			return "", err
		}
		bundle = Certificates(text)
	}
	if !bytes.Contains(bundle, ca) {
		bundle = append(bundle, ca...)
	}
	sum := sha256.Sum256(bundle)
	path := filepath.Join(dir, fmt.Sprintf("%x.pem", sum[:12]))
	if kept, _ := os.ReadFile(path); bytes.Equal(kept, bundle) {
		return path, nil
	}
	return path, disk.WriteFile(path, bundle, 0o644)
}

// Certificates returns those in a PEM text, without any key that is beside them.
func Certificates(text []byte) (all []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			all = append(all, pem.EncodeToMemory(block)...)
		}
	}
	return all
}
