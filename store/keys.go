package store

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/disk"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

const (
	signingKeyFile   = "log.key"
	publicKeyFile    = "log.pub"
	argumentsKeyFile = "arguments.key"

	argumentsKeyFamily = "countersign-arguments-key/"
	argumentsKeyFormat = argumentsKeyFamily + "1"
)

// keyring holds the two secrets, which live in files and never in the back end.
type keyring struct {
	dir    string
	signer atomic.Pointer[evidence.Signer]
	aead   cipher.AEAD // XChaCha20-Poly1305: its random nonces never run out

	rotating sync.RWMutex // held to rotate, and read-held to pair a snapshot with its signer
}

// loadKeys makes missing keys only for a new store.
func loadKeys(dir string, fresh bool) (*keyring, error) {
	k := &keyring{dir: dir}
	private, err := k.read(signingKeyFile, fresh, func() (string, error) {
		private, _, err := evidence.GenerateKey("countersign/" + randomName())
		return private, err
	})
	if err != nil {
		return nil, err
	}
	signer, err := evidence.NewSigner(private)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.path(signingKeyFile), err)
	}
	k.signer.Store(signer)
	if fresh {
		if err := k.publish(signer.PublicKey()); err != nil {
			return nil, err
		}
	}

	line, err := k.read(argumentsKeyFile, fresh, func() (string, error) {
		key := make([]byte, chacha20poly1305.KeySize)
		_, err := rand.Read(key)
		return argumentsKeyFormat + " " + base64.StdEncoding.EncodeToString(key), err
	})
	if err != nil {
		return nil, err
	}
	k.aead, err = parseArgumentsKey(line)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.path(argumentsKeyFile), err)
	}
	return k, nil
}

func parseArgumentsKey(line string) (cipher.AEAD, error) {
	version, encoded, _ := strings.Cut(line, " ")
	if version != argumentsKeyFormat && strings.HasPrefix(version, argumentsKeyFamily) {
		return nil, ErrNewer
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || version != argumentsKeyFormat || len(key) != chacha20poly1305.KeySize {
		return nil, errors.New("not an arguments key: expected one line that starts with " + argumentsKeyFormat)
	}
	return chacha20poly1305.NewX(key)
}

func (k *keyring) path(name string) string { return filepath.Join(k.dir, name) }

func (k *keyring) read(name string, create bool, generate func() (string, error)) (string, error) {
	text, err := os.ReadFile(k.path(name))
	switch {
	case err == nil:
		return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), nil
	case !errors.Is(err, fs.ErrNotExist):
		return "", err
	case !create:
		return "", fmt.Errorf("its key %s is missing: put it back from a backup, or copy it from another node", k.path(name))
	}
	line, err := generate()
	if err != nil {
		return "", err
	}
	return line, disk.WriteFile(k.path(name), []byte(line+"\n"), 0o600)
}

// publish adds a key to the public key file. The old ones stay: they verify old exports.
func (k *keyring) publish(public string) error {
	known, err := os.ReadFile(k.path(publicKeyFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if strings.Contains(string(known), public) {
		return nil
	}
	return disk.WriteFile(k.path(publicKeyFile), []byte(public+"\n"+strings.TrimPrefix(string(known), "\ufeff")), 0o644)
}

// newOrigin names a log that the key has never signed.
func (k *keyring) newOrigin() string { return k.signer.Load().Name() + "/" + randomName() }

// claim ties a store to these keys.
func (k *keyring) claim(t *txn) {
	t.put(kv.Meta, signerKey, []byte(k.signer.Load().PublicKey()))
	t.put(kv.Meta, sealerKey, k.seal(nil, nil, sealerKey))
}

func (k *keyring) check(t *txn) error {
	signer, err := k.signerFor(t.publicKey())
	if err != nil {
		return err
	}
	k.signer.Store(signer)
	if _, err := k.unseal(t.get(kv.Meta, sealerKey), sealerKey); err != nil {
		return fmt.Errorf("%s is not the key that this store was encrypted with", k.path(argumentsKeyFile))
	}
	return nil
}

// seal appends a nonce and the encrypted value, which only opens under the same row key.
func (k *keyring) seal(dst, plain, key []byte) []byte {
	n := k.aead.NonceSize()
	dst = slices.Grow(dst, n+len(plain)+k.aead.Overhead())[:len(dst)+n]
	nonce := dst[len(dst)-n:]
	_, _ = rand.Read(nonce) // it never fails
	return k.aead.Seal(dst, nonce, plain, key)
}

func (k *keyring) unseal(sealed, key []byte) ([]byte, error) {
	n := k.aead.NonceSize()
	if len(sealed) < n {
		return nil, ErrDamaged
	}
	return k.aead.Open([]byte{}, sealed[:n], sealed[n:], key)
}
