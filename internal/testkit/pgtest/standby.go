package pgtest

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Standby copies the server, and makes the copy its synchronous standby.
func (s *Server) Standby(tb testing.TB) *Server {
	tb.Helper()
	dir, err := os.MkdirTemp("", "pgtest")
	need(tb, err)
	standby := &Server{bin: s.bin, dir: dir}
	tb.Cleanup(func() { need(tb, standby.remove()) })
	standby.owner, err = owner(dir)
	need(tb, err)
	backup := standby.command("pg_basebackup", "--host", s.dir, "--username=countersign", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	if out, err := backup.CombinedOutput(); err != nil {
		tb.Fatalf("pg_basebackup: %v\n%s", err, out)
	}
	need(tb, standby.Start())
	need(tb, Exec(s.dsn("public"), "ALTER SYSTEM SET synchronous_standby_names = '*'"))
	need(tb, Exec(s.dsn("public"), "SELECT pg_reload_conf()"))
	s.await(tb, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
	return standby
}

// Promote starts a stopped standby, and makes it a primary.
func (s *Server) Promote(tb testing.TB) {
	tb.Helper()
	need(tb, s.Start())
	s.await(tb, "SELECT pg_promote()")
}

// WithStandby returns a connection string that leads to whichever of the two is the primary.
func (s *Server) WithStandby(dsn string, standby *Server) string {
	escape := strings.NewReplacer("/", "%2F").Replace
	return strings.Replace(dsn, escape(s.dir), escape(s.dir)+"%2C"+escape(standby.dir), 1)
}

// CancelWaits cancels each COMMIT that waits for a standby, until stop is called.
func (s *Server) CancelWaits(tb testing.TB) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	conn, err := pgx.Connect(ctx, s.dsn("public"))
	need(tb, err)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer conn.Close(context.Background())
		for ctx.Err() == nil {
			_, _ = conn.Exec(ctx, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// await repeats a query until it gives true.
func (s *Server) await(tb testing.TB, query string) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.dsn("public"))
	need(tb, err)
	defer conn.Close(ctx)
	for holds := false; !holds; time.Sleep(10 * time.Millisecond) {
		if err := conn.QueryRow(ctx, query).Scan(&holds); err != nil {
			tb.Fatalf("%s: %v", query, err)
		}
	}
}
