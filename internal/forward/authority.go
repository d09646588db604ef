package forward

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	leafLifetime = 24 * time.Hour
	clockSkew    = time.Hour // by which an agent's clock may be behind
)

// An Authority signs certificates for the hosts that have a gate, and for no others.
// Their keys are never written anywhere.
type Authority struct {
	root   *x509.Certificate
	key    crypto.Signer
	routes *Routes

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// NewAuthority returns one that signs with that root.
func NewAuthority(root *x509.Certificate, key crypto.Signer, routes *Routes) *Authority {
	return &Authority{root: root, key: key, routes: routes, leaves: map[string]*tls.Certificate{}}
}

// PEM returns the certificate that agents must trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw})
}

// certificate returns one for that host alone, so no client takes its connection for another host's.
func (a *Authority) certificate(host string, now time.Time) (*tls.Certificate, error) {
	if !a.routes.HasGate(host) {
		return nil, fmt.Errorf("no gate has the host %s", host)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if kept := a.leaves[host]; kept != nil && kept.Leaf.NotAfter.Sub(now) > leafLifetime/2 {
		return kept, nil
	}
	leaf, err := a.sign(host, now)
	if err == nil {
		a.leaves[host] = leaf
	}
	return leaf, err
}

func (a *Authority) sign(host string, now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Countersign"}},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(leafLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
