package gate

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store"
)

// metrics counts what one node does. No label takes its value from a request.
type metrics struct {
	requests  *prometheus.CounterVec
	calls     *prometheus.CounterVec
	decisions *prometheus.HistogramVec
	commits   prometheus.Histogram
}

func newMetrics() *metrics {
	return &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "countersign_requests_total", Help: "Answers to agents, by Countersign-Status.",
		}, []string{"gate", "status"}),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "countersign_calls_total", Help: "Calls that this node ended, by their last state.",
		}, []string{"gate", "outcome"}),
		decisions: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "countersign_decision_seconds", Help: "Time from the opening of a call until people approved or rejected it.",
			Buckets: []float64{1, 5, 15, 45, 120, 300, 900, 3600, 4 * 3600, 24 * 3600},
		}, []string{"gate", "decision"}),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "countersign_commit_seconds", Help: "Time that a durable commit took.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 15),
		}),
	}
}

// expect starts a gate's counts at zero, or the first of each would show as no increase.
func (m *metrics) expect(gate string) {
	for _, state := range []approval.State{approval.Responded, approval.Unknown, approval.Rejected, approval.Expired, approval.Revoked} {
		m.calls.WithLabelValues(gate, string(state))
	}
}

func (m *metrics) committed(c store.Commit, log *slog.Logger) {
	m.commits.Observe(c.Took.Seconds())
	for _, move := range c.Moves {
		if move.To.Ended() {
			m.calls.WithLabelValues(move.Gate, string(move.To)).Inc()
		}
		if move.Decided {
			m.decisions.WithLabelValues(move.Gate, string(move.To)).Observe(move.Age.Seconds())
		}
		if move.To == approval.Unknown {
			log.Warn("a call's outcome is unknown: ask its tool whether it ran", "gate", move.Gate, "ref", move.Ref)
		}
	}
}

var (
	pendingGauge  = prometheus.NewDesc("countersign_pending_calls", "Calls waiting for a decision, on all nodes.", nil, nil)
	heldGauge     = prometheus.NewDesc("countersign_held_requests", "Requests that this node is holding for a decision.", nil, nil)
	inFlightGauge = prometheus.NewDesc("countersign_in_flight_bytes", "How much of max_in_flight is in use.", nil, nil)
	readyGauge    = prometheus.NewDesc("countersign_ready", "Whether this node is ready for calls.", nil, nil)
)

// Collector returns the runtime's metrics. Each config's registry is given the
// same ones, so they outlast a reload.
func (rt *Runtime) Collector() prometheus.Collector { return collector{rt} }

type collector struct{ *Runtime }

func (m *metrics) all() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.calls, m.decisions, m.commits}
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range c.metrics.all() {
		metric.Describe(out)
	}
	for _, gauge := range []*prometheus.Desc{pendingGauge, heldGauge, inFlightGauge, readyGauge} {
		out <- gauge
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c.metrics.all() {
		metric.Collect(out)
	}
	gauge := func(d *prometheus.Desc, value int64) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value))
	}
	gauge(heldGauge, c.places.used.Load())
	gauge(inFlightGauge, c.memory.used.Load())
	if c.Unready() == "" {
		gauge(readyGauge, 1)
	} else {
		gauge(readyGauge, 0)
	}

	// A scrape matters most during an outage, so it does not wait for a store that is down.
	if c.Store.Err() != nil {
		return
	}
	if byAgent, err := c.Store.Pending(); err == nil {
		var total int64
		for _, n := range byAgent {
			total += int64(n)
		}
		gauge(pendingGauge, total)
	}
}
