package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape, by metric name.
type Metrics map[string]*dto.MetricFamily

// Sum adds up the series that have all the labels, each given as "name=value".
// A histogram gives its count. A metric that is absent gives zero.
func (m Metrics) Sum(name string, labels ...string) float64 {
	sum := 0.0
	for _, series := range m[name].GetMetric() {
		matched := 0
		for _, pair := range series.GetLabel() {
			if slices.Contains(labels, pair.GetName()+"="+pair.GetValue()) {
				matched++
			}
		}
		if matched == len(labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

// Status is the part of /status that tests read. It is declared apart from the
// product's own type so that a renamed key fails a test.
type Status struct {
	Version  string `json:"version"`
	Draining bool   `json:"draining"`
	Reload   struct {
		OK    bool      `json:"ok"`
		At    time.Time `json:"at"`
		Error string    `json:"error"`
	} `json:"reload"`
	Webhooks []WebhookStatus `json:"webhooks"`
}

// WebhookStatus is one webhook's part of Status.
type WebhookStatus struct {
	Name       string      `json:"name"`
	Mode       string      `json:"mode"`
	Upstream   string      `json:"upstream"`
	Conditions []Condition `json:"conditions"`
	Slots      struct {
		Limit     int `json:"limit"`
		InUse     int `json:"inUse"`
		Abandoned int `json:"abandoned"`
		Peak      int `json:"peak"`
	} `json:"slots"`
	Cache struct {
		Allows       int       `json:"allows"`
		Denials      int       `json:"denials"`
		StaleRunsOut time.Time `json:"staleRunsOut"`
	} `json:"cache"`
}

// Condition is one aspect of a webhook's health.
type Condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// Condition finds a condition by type. It is zero if there is none.
func (w WebhookStatus) Condition(kind string) Condition {
	for _, c := range w.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

// ReadMetrics scrapes /metrics.
func (p *Process) ReadMetrics() (Metrics, error) {
	body, err := p.readAdmin("/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(body))
}

// ReadStatus fetches /status.
func (p *Process) ReadStatus() (Status, error) {
	var status Status
	body, err := p.readAdmin("/status")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

func (p *Process) readAdmin(path string) ([]byte, error) {
	response, err := Get(p.Client, p.AdminURL+path)
	if err == nil && response.Code != http.StatusOK {
		err = fmt.Errorf("GET %s: %v", path, response)
	}
	return response.Body, err
}
