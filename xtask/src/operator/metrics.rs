//! Reads Prometheus's text format.

/// One scrape.
#[derive(Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of the series of `name` that have all these labels; `None` if there is no such series.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value_of = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let all = if series.is_empty() { String::new() } else { format!(",{}", series.strip_prefix('{')?) };
            let matches = labels.iter().all(|(label, value)| all.contains(&format!(",{label}=\"{value}\"")));
            value.parse::<f64>().ok().filter(|_| matches)
        };
        self.text.lines().filter_map(value_of).reduce(|sum, value| sum + value)
    }

    /// Like [`Self::get`], with 0 for no series.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.get(name, labels).unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_the_series_that_match_by_whole_name_and_label() {
        let text = "# HELP up x\nup{a=\"1\",ba=\"2\"} 1\nup{a=\"2\"} 2\nup_time{a=\"1\"} 4\nplain 8\n";
        let metrics = Metrics { text: text.into() };
        assert_eq!(metrics.get("up", &[]), Some(3.0));
        assert_eq!(metrics.get("up", &[("a", "2")]), Some(2.0));
        assert_eq!(metrics.get("up", &[("a", "3")]), None);
        assert_eq!(metrics.get("plain", &[]), Some(8.0));
    }
}
