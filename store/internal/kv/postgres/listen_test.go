package postgres

import (
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/store/internal/kv"
)

func TestNoticesFitAndKeepEveryTopic(t *testing.T) {
	topics := slices.Repeat([]string{strings.Repeat("\xff ", kv.MaxKey/4), "ref"}, 40)
	var heard []string
	for _, payload := range formatNotices("node", topics) {
		node, some := parseNotice(payload)
		heard = append(heard, some...)
		if node != "node" || len(payload) >= 8000 {
			t.Errorf("%d bytes from %q", len(payload), node)
		}
	}
	if !slices.Equal(heard, topics) {
		t.Errorf("heard %d topics of %d", len(heard), len(topics))
	}
}
