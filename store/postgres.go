package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// pgReaders is the size of the readers' pool, unless the connection string has pool_max_conns.
const pgReaders = 4

type pgBackend struct {
	writer  *pgxpool.Pool // of one connection, so that readers can't starve the writer
	readers *pgxpool.Pool
	timeout time.Duration
	node    string
	id      int32 // tells this store's lock and channel from those of one in another schema

	hangUp    context.CancelFunc
	listening sync.WaitGroup
}

// openPostgres connects, and makes the tables if there are none. Heard is given
// the topics that other nodes announce.
func openPostgres(opts Options, node string, heard func(topics []string)) (*pgBackend, error) {
	config, err := pgConfig(opts.Postgres, opts.ReadOnly, opts.timeout)
	if err != nil {
		return nil, err
	}
	ctx, hangUp := context.WithCancel(context.Background())
	p := &pgBackend{timeout: opts.timeout, node: node, hangUp: hangUp}
	if p.readers, err = pgxpool.NewWithConfig(ctx, config.Copy()); err != nil {
		hangUp()
		return nil, err
	}
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	if p.writer, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		hangUp()
		p.readers.Close()
		return nil, err
	}
	if err := p.prepare(ctx, opts.ReadOnly, opts.Logger); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the store in PostgreSQL: %w", err), p.Close())
	}
	if heard != nil {
		p.listening.Go(func() { p.listen(ctx, config.ConnConfig, heard) })
	}
	return p, nil
}

func pgConfig(dsn string, readOnly bool, timeout time.Duration) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		// The parser's own words may quote the password.
		return nil, errors.New("the PostgreSQL connection string is malformed, or names a file that can't be read: expected postgres://USER:PASSWORD@HOST/DATABASE")
	}
	if plain, err := pgconn.ParseConfig(dsn); err == nil && plain.RuntimeParams["pool_max_conns"] == "" {
		config.MaxConns = pgReaders
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, timeout/2)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "countersign")
	if !readOnly {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // find the primary among several hosts
	}
	config.PingTimeout = timeout / 2
	config.AfterConnect = func(ctx context.Context, c *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		// Every query follows a primary key, whatever the statistics of a young table say.
		_, err := c.Exec(ctx, fmt.Sprintf(`SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
			SET statement_timeout = %[1]d; SET tcp_user_timeout = %[1]d; SET idle_in_transaction_session_timeout = %[2]d;
			SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3`,
			timeout.Milliseconds(), 6*timeout.Milliseconds()))
		return err
	}
	return config, nil
}

// checkSettings refuses a server that could lose a commit, and warns of one that might.
func checkSettings(ctx context.Context, t pgx.Tx, log *slog.Logger) error {
	var fsync, fullPages, unwaitedStandby bool
	err := t.QueryRow(ctx, `SELECT current_setting('fsync')::bool, current_setting('full_page_writes')::bool,
		current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT FROM pg_stat_replication)`,
	).Scan(&fsync, &fullPages, &unwaitedStandby)
	if err != nil {
		return err
	}
	if !fsync {
		return errors.New("the server has fsync off, so a power cut could undo a spend and let a call run twice: set fsync = on")
	}
	if !fullPages {
		log.Warn("PostgreSQL has full_page_writes off, which is safe only on a file system that never tears a page")
	}
	if unwaitedStandby {
		log.Warn("PostgreSQL has a standby that commits do not wait for: failing over to it could undo a spend; set synchronous_standby_names")
	}
	return nil
}

// pgLock makes a transaction the only writer. The server ends the session of a
// node that stalls while it holds the lock, before the others give up waiting.
// A commit always waits for the disk and for any synchronous standby.
const pgLock = `SELECT pg_advisory_xact_lock($1::int4, $2::int4),
	set_config('idle_in_transaction_session_timeout', $3, true),
	set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)`

// pgLockClass is the first half of each advisory lock's key: "CSGN".
const pgLockClass = 0x4353474e

func (p *pgBackend) View(fn func(kv.Tx) error) error {
	t := &pgTx{backend: p, pool: p.readers}
	defer t.end()
	t.queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
	return fn(t)
}

func (p *pgBackend) Update(fn func(kv.Tx) error) error {
	t := &pgTx{backend: p, pool: p.writer}
	defer t.end()
	t.queue("BEGIN ISOLATION LEVEL READ COMMITTED") // what follows the lock must see the commit before it
	t.queue(pgLock, pgLockClass, p.id, fmt.Sprint((p.timeout / 2).Milliseconds()))
	if err := fn(t); err != nil {
		return err
	}
	return t.commit()
}

func (p *pgBackend) Close() error {
	p.hangUp()
	p.listening.Wait()
	var closing sync.WaitGroup
	closing.Go(p.writer.Close)
	closing.Go(p.readers.Close)
	closing.Wait()
	return nil
}
