package store

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/disk"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// A backup is the same for both back ends. It is one line that names the
// format; then for each row its table's name, its key and its value, each after
// its length as a uvarint; then an empty name; then a signed checkpoint of the
// log, whose header is the SHA-256 of all that comes before it.
const (
	backupFamily = "countersign-backup/"
	backupFormat = backupFamily + "1\n"
)

// ErrBadBackup is wrapped by the error for a file that is not a whole backup.
var ErrBadBackup = errors.New("not a usable backup")

// Backup writes the store as it stands, while it serves. The keys are not in
// it. A backup that fails part of the way has no ending, and is never accepted.
//
// It needs room in the data directory for a copy of all but the events, so that
// a slow reader does not hold a transaction open.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	spool, done, err := disk.Scratch(s.opts.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = done() }() // nothing in it is kept

	var first int64
	signer, log, err := s.viewSigned(func(t *txn) error {
		first = t.pruned().Size()
		out := bufio.NewWriterSize(spool, 64<<10)
		_, _ = out.WriteString(backupFormat) // a bufio.Writer gives the same error again
		err := t.copyRows(ctx, func(in kv.Table, key, value []byte) error {
			return second(out.Write(appendRow(out.AvailableBuffer(), in, key, value)))
		}, kv.Events)
		return cmp.Or(err, out.Flush(), second(spool.Seek(0, io.SeekStart)))
	})
	if err != nil {
		return err
	}

	digest := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, digest), 64<<10)
	if _, err := spool.WriteTo(out); err != nil {
		return err
	}
	err = s.eachEvent(ctx, first, log.Size, func(seq int64, r eventRow) error { // which never change, so need no snapshot
		return second(out.Write(appendRow(out.AvailableBuffer(), kv.Events, seqKey(seq), r.stored)))
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(out.WriteByte(0), out.Flush()); err != nil {
		return err
	}
	log.Header = hex.EncodeToString(digest.Sum(nil))
	signed, err := signer.Sign(log)
	if err == nil {
		_, err = io.WriteString(w, signed)
	}
	return err
}

// A rowFunc takes one row of a store, which is valid only until it returns.
type rowFunc func(in kv.Table, key, value []byte) error

// copyRows gives each row that belongs in a copy of the store, but for those of some tables.
func (t *txn) copyRows(ctx context.Context, each rowFunc, except ...kv.Table) (err error) {
	for in := range kv.TableCount {
		if err != nil || in == kv.Nodes || slices.Contains(except, in) {
			continue
		}
		t.scan(in, nil, kv.Forward, func(key, value []byte) bool {
			err = ctx.Err()
			if err == nil && (in != kv.Meta || !bytes.Equal(key, movedKey) && !bytes.Equal(key, indexedKey)) {
				err = each(in, key, value)
			}
			return err == nil
		})
		if in == kv.IDs && err == nil {
			err = t.copyRecentIDs(each)
		}
	}
	return err
}

func appendRow(dst []byte, in kv.Table, key, value []byte) []byte {
	for _, part := range [][]byte{[]byte(in.String()), key, value} {
		dst = append(binary.AppendUvarint(dst, uint64(len(part))), part...)
	}
	return dst
}

// VerifyBackup reads a backup, which may be compressed with gzip, to its end,
// and returns the checkpoint of its log.
// It shows that the backup is whole, and not whose it is.
func VerifyBackup(r io.Reader) (evidence.Checkpoint, error) {
	return readBackup(r, func(kv.Table, []byte, []byte) error { return nil })
}

// readBackup gives each row before anything is known of the backup as a whole.
func readBackup(r io.Reader, each rowFunc) (evidence.Checkpoint, error) {
	bad := func(why string) (evidence.Checkpoint, error) {
		return evidence.Checkpoint{}, fmt.Errorf("%w: %s", ErrBadBackup, why)
	}
	in := bufio.NewReaderSize(r, 64<<10)
	if magic, _ := in.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return bad("it is cut short or damaged")
		}
		in = bufio.NewReaderSize(unzipped, 64<<10)
	}
	switch line, err := in.ReadSlice('\n'); {
	case string(line) == backupFormat:
	case err != nil && err != io.EOF && !errors.Is(err, bufio.ErrBufferFull):
		return evidence.Checkpoint{}, err
	case strings.Trim(string(line), "\ufeff\r\n")+"\n" == backupFormat:
		return bad("it was cut short, or copied as text, which changed its bytes")
	case bytes.HasPrefix(line, []byte(backupFamily)):
		return evidence.Checkpoint{}, fmt.Errorf("%w: it was %w, so upgrade this one", ErrBadBackup, ErrNewer)
	default:
		return bad("it was not made by `countersign backup`")
	}

	digest := sha256.New()
	_, _ = io.WriteString(digest, backupFormat)
	var name, key, value bytes.Buffer
	var public string
	for row := []byte{}; ; {
		err := readPart(in, &name)
		if err == nil && name.Len() == 0 {
			break
		}
		if err := cmp.Or(err, readPart(in, &key), readPart(in, &value)); err != nil {
			return bad("it is cut short or damaged: " + err.Error())
		}
		in, known := kv.TableNamed(name.String())
		if !known || key.Len() == 0 || key.Len() > kv.MaxKey {
			return bad("it is damaged")
		}
		if in == kv.Meta && bytes.Equal(key.Bytes(), signerKey) {
			public = value.String()
		}
		row = appendRow(row[:0], in, key.Bytes(), value.Bytes())
		_, _ = digest.Write(row)
		if err := each(in, key.Bytes(), value.Bytes()); err != nil {
			return evidence.Checkpoint{}, err
		}
	}
	_, _ = digest.Write([]byte{0})

	signed, err := io.ReadAll(io.LimitReader(in, maxCheckpoint))
	if err != nil {
		return evidence.Checkpoint{}, err
	}
	keys, _ := evidence.NewKeys(public) // with none, nothing verifies
	log, err := keys.Open(string(signed))
	if err != nil || log.Header != hex.EncodeToString(digest.Sum(nil)) {
		return bad("it is cut short, or was changed after it was signed")
	}
	return log, nil
}

// readPart allocates only as the bytes come, whatever length they claim.
func readPart(in *bufio.Reader, part *bytes.Buffer) error {
	part.Reset()
	n, err := binary.ReadUvarint(in)
	if err == nil {
		_, err = io.CopyN(part, in, int64(min(n, 1<<31)))
	}
	return err
}
