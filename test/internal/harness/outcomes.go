package harness

// Outcomes counts the reviews answered, by "flow/outcome".
func (m Metrics) Outcomes() map[string]int {
	counts := map[string]int{}
	for _, series := range m["breakwater_reviews_total"].GetMetric() {
		labels := map[string]string{}
		for _, pair := range series.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		if n := int(series.GetCounter().GetValue()); n > 0 {
			counts[labels["flow"]+"/"+labels["outcome"]] += n
		}
	}
	return counts
}
