package pgtest

import "testing"

func TestDataOutlastsACrashAndSchemasAreApart(t *testing.T) {
	s := Start(t)
	first, second := s.DSN(t), s.DSN(t)
	if err := Exec(first, "CREATE TABLE kept ()"); err != nil {
		t.Fatal(err)
	}
	s.Crash()
	if Exec(first, "SELECT 1") == nil {
		t.Fatal("a crashed server answered")
	}
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	if err := Exec(first, "TABLE kept"); err != nil {
		t.Error(err)
	}
	if Exec(second, "TABLE kept") == nil {
		t.Error("one schema's table is seen from another")
	}
}
