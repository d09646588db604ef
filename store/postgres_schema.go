package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
)

// pgMigrations[n] takes the schema from version n to the next. One that has
// been released is never changed.
var pgMigrations = []string{`
	CREATE TABLE countersign_schema (version integer NOT NULL);
	INSERT INTO countersign_schema VALUES (0);
	CREATE TABLE countersign_meta    (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 20);
	CREATE TABLE countersign_events  (key bytea PRIMARY KEY, value bytea NOT NULL);
	CREATE TABLE countersign_calls   (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 90);
	CREATE TABLE countersign_ids     (key bytea PRIMARY KEY, value bytea NOT NULL);
	CREATE TABLE countersign_twins   (key bytea PRIMARY KEY, value bytea NOT NULL);
	CREATE TABLE countersign_open    (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (vacuum_truncate = false);
	CREATE TABLE countersign_pending (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (vacuum_truncate = false);
	CREATE TABLE countersign_records (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (vacuum_truncate = false);
	CREATE TABLE countersign_expiry  (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (vacuum_truncate = false);
	CREATE TABLE countersign_nodes   (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 20);
	ALTER TABLE countersign_records ALTER value SET STORAGE EXTERNAL; -- encrypted, so it would not compress
`}

// prepare checks the server and brings the schema up to date. Nodes that start
// together take turns.
func (p *pgBackend) prepare(ctx context.Context, readOnly bool, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, 3*p.timeout)
	defer cancel()
	return pgx.BeginTxFunc(ctx, p.writer, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(t pgx.Tx) error {
		if _, err := t.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, pgLockClass); err != nil {
			return err
		}
		version, err := schemaVersion(ctx, t)
		switch {
		case err != nil:
			return err
		case version > len(pgMigrations):
			return fmt.Errorf("its schema has version %d, %w; this one knows version %d, so upgrade it", version, ErrNewer, len(pgMigrations))
		case readOnly && version < len(pgMigrations):
			return errors.New("there is no store of this version in that database")
		case !readOnly:
			if err := checkSettings(ctx, t, log); err != nil {
				return err
			}
		}
		for ; version < len(pgMigrations); version++ {
			if _, err := t.Exec(ctx, pgMigrations[version]+"UPDATE countersign_schema SET version = version + 1"); err != nil {
				return fmt.Errorf("making version %d of the schema: %w", version+1, err)
			}
		}
		return t.QueryRow(ctx, `SELECT 'countersign_meta'::regclass::oid::int4`).Scan(&p.id)
	})
}

func schemaVersion(ctx context.Context, t pgx.Tx) (version int, err error) {
	// A query of the catalogue sees what another node made while this one waited
	// for the lock, which the cache behind to_regclass may not.
	var exists bool
	err = t.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'countersign_schema')`).Scan(&exists)
	if err == nil && exists {
		err = t.QueryRow(ctx, `SELECT version FROM countersign_schema`).Scan(&version)
	}
	return version, err
}
