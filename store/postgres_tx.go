package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

const (
	pgMaxBuffered = 8 << 20 // bytes of writes that are held back
	pgFirstPage   = 16      // rows of a scan; each further page is four times as many
	pgMaxPage     = 1024
)

// A pgTx goes to the server only when it must: for a row that it has not seen,
// for a page of a scan, and to commit. Each trip carries all that has queued.
type pgTx struct {
	backend *pgBackend
	pool    *pgxpool.Pool
	conn    *pgxpool.Conn // from the first trip
	failure error

	statements []pgStatement
	known      [kv.TableCount]map[string][]byte // nil for a row that does not exist
	written    [kv.TableCount]map[string][]byte // not yet queued; nil deletes
	wanted     [kv.TableCount][][]byte
	buffered   int
}

type pgStatement struct {
	sql  string
	args []any
	row  func(key, value []byte) // nil if it returns none
}

func pgTable(in kv.Table) string { return "countersign_" + in.String() }

func (t *pgTx) queue(sql string, args ...any) {
	t.statements = append(t.statements, pgStatement{sql: sql, args: args})
}

func remember(rows *map[string][]byte, key, value []byte) {
	if *rows == nil {
		*rows = map[string][]byte{}
	}
	(*rows)[string(key)] = value
}

func (t *pgTx) Prefetch(in kv.Table, key []byte) {
	if _, ok := t.known[in][string(key)]; !ok {
		t.wanted[in] = append(t.wanted[in], key)
	}
}

func (t *pgTx) Get(in kv.Table, key []byte) []byte {
	if _, ok := t.known[in][string(key)]; !ok {
		t.Prefetch(in, key)
		t.send()
	}
	if t.failure != nil {
		return nil
	}
	return t.known[in][string(key)]
}

func (t *pgTx) Scan(in kv.Table, from []byte, dir kv.Direction, visit func(key, value []byte) bool) {
	compare, order := ">", "ASC"
	if dir == kv.Backward {
		compare, order = "<", "DESC"
	}
	for bound, size := compare+"=", pgFirstPage; ; bound = compare {
		var page [][2][]byte
		query := pgStatement{row: func(key, value []byte) { page = append(page, [2][]byte{key, value}) }}
		where := ""
		if from != nil {
			where, query.args = "WHERE key "+bound+" $1", []any{from}
		}
		query.sql = fmt.Sprintf("SELECT key, value FROM %s %s ORDER BY key %s LIMIT %d", pgTable(in), where, order, size)
		t.queueWrites()
		t.statements = append(t.statements, query)
		t.send()
		for _, row := range page {
			if t.failure != nil || !visit(row[0], row[1]) {
				return
			}
		}
		if len(page) < size {
			return
		}
		if from = page[size-1][0]; !in.LargeValues() {
			size = min(4*size, pgMaxPage)
		}
	}
}

func (t *pgTx) Put(in kv.Table, key, value []byte) {
	remember(&t.known[in], key, value)
	remember(&t.written[in], key, value)
	if t.buffered += len(key) + len(value); t.buffered > pgMaxBuffered {
		t.queueWrites()
		t.send()
		clear(t.known[:])
	}
}

func (t *pgTx) Delete(in kv.Table, key []byte) { t.Put(in, key, nil) }

func (t *pgTx) Announce(topics []string) {
	for _, payload := range formatNotices(t.backend.node, topics) {
		t.queue("SELECT pg_notify($1, $2)", t.backend.channel(), payload)
	}
}

func (t *pgTx) Err() error { return t.failure }

func (t *pgTx) queueWrites() {
	for in := range kv.TableCount {
		var keys, values, deleted [][]byte
		for key, value := range t.written[in] {
			if value == nil {
				deleted = append(deleted, []byte(key))
			} else {
				keys, values = append(keys, []byte(key)), append(values, value)
			}
		}
		if deleted != nil {
			t.queue("DELETE FROM "+pgTable(in)+" WHERE key = ANY($1)", deleted)
		}
		if keys != nil {
			t.queue("INSERT INTO "+pgTable(in)+" SELECT * FROM unnest($1::bytea[], $2::bytea[])"+
				" ON CONFLICT (key) DO UPDATE SET value = excluded.value", keys, values)
		}
	}
	clear(t.written[:])
	t.buffered = 0
}

func (t *pgTx) queueReads() {
	for in := range kv.TableCount {
		// A row that was written after it was wanted is no longer the server's to tell.
		keys := slices.DeleteFunc(t.wanted[in], func(key []byte) bool {
			_, ok := t.known[in][string(key)]
			if !ok {
				remember(&t.known[in], key, nil)
			}
			return ok
		})
		if len(keys) > 0 {
			t.statements = append(t.statements, pgStatement{
				"SELECT key, value FROM " + pgTable(in) + " WHERE key = ANY($1)", []any{keys},
				func(key, value []byte) { t.known[in][string(key)] = value },
			})
		}
	}
	clear(t.wanted[:])
}

// send makes one round trip.
func (t *pgTx) send() {
	t.queueReads()
	statements := t.statements
	if t.statements = nil; t.failure != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.backend.timeout)
	defer cancel()
	first := t.conn == nil
	answered, err := t.exchange(ctx, statements)
	if t.failure = err; err != nil && first && !answered && t.conn != nil && t.conn.Conn().IsClosed() && ctx.Err() == nil {
		// The connection died in the pool, and probably the others too. Nothing has
		// been read or committed, so a new one can begin again.
		t.conn.Release()
		t.conn = nil
		t.pool.Reset()
		_, t.failure = t.exchange(ctx, statements)
	}
}

// exchange also reports whether any row came back.
func (t *pgTx) exchange(ctx context.Context, statements []pgStatement) (answered bool, err error) {
	if t.conn == nil {
		if t.conn, err = t.pool.Acquire(ctx); err != nil {
			return false, err
		}
	}
	var batch pgx.Batch
	for _, s := range statements {
		queued := batch.Queue(s.sql, s.args...)
		if s.row != nil {
			queued.Query(func(rows pgx.Rows) error {
				var key, value []byte
				_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
					answered = true
					s.row(key, value)
					return nil
				})
				return err
			})
		}
	}
	err = t.conn.SendBatch(ctx, &batch).Close()
	return answered, err
}

func (t *pgTx) commit() error {
	if t.conn == nil {
		t.send() // the first trip may be repeated, so it must not be the one that commits
	}
	clear(t.wanted[:])
	t.queueWrites()
	t.queue("COMMIT")
	t.send()
	return t.failure
}

// end rolls back whatever was not committed.
func (t *pgTx) end() {
	if t.conn == nil {
		return
	}
	if t.failure == nil && t.conn.Conn().PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), t.backend.timeout)
		defer cancel()
		_, _ = t.conn.Exec(ctx, "ROLLBACK") // the pool closes a connection that is still in a transaction
	}
	t.conn.Release()
}
