//! The samples of one scrape. prometheus-client encodes them; its own families and histograms take a lock for
//! each observation, so the figures are kept elsewhere.

use std::fmt;

use nunatak_meta::meters::Timings;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
enum Sample {
    Number(f64),
    Histogram { sum: f64, buckets: Vec<(f64, u64)> },
}

#[derive(Debug)]
pub struct Family {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    samples: Vec<(Labels, Sample)>,
}

impl Family {
    fn add(&mut self, labels: &[(&'static str, &str)], sample: Sample) {
        self.samples.push((labels.iter().map(|&(name, value)| (name, value.to_owned())).collect(), sample));
    }

    pub fn count(&mut self, labels: &[(&'static str, &str)], count: u64) {
        self.number(labels, count as f64);
    }

    pub fn number(&mut self, labels: &[(&'static str, &str)], number: f64) {
        self.add(labels, Sample::Number(number));
    }

    pub fn timings(&mut self, labels: &[(&'static str, &str)], timings: &Timings) {
        self.add(
            labels,
            Sample::Histogram { sum: timings.total().as_secs_f64(), buckets: timings.buckets() },
        );
    }
}

#[derive(Debug, Default)]
pub struct Page(Vec<Family>);

impl Page {
    fn family(&mut self, name: &'static str, help: &'static str, kind: MetricType) -> &mut Family {
        let place = self.0.iter().position(|family| family.name == name).unwrap_or(self.0.len());
        if place == self.0.len() {
            self.0.push(Family { name, help, kind, samples: Vec::new() });
        }
        &mut self.0[place]
    }

    /// It is served as `NAME_total`.
    pub fn counter(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Counter)
    }

    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Gauge)
    }

    pub fn histogram(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Histogram)
    }

    pub fn encode(self) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Samples(self.0)));
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

#[derive(Debug)]
struct Samples(Vec<Family>);

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in &self.0 {
            let mut metric = encoder.encode_descriptor(family.name, family.help, None, family.kind)?;
            for (labels, sample) in &family.samples {
                let mut series = metric.encode_family(labels)?;
                match sample {
                    Sample::Number(number) if family.kind == MetricType::Counter => {
                        series.encode_counter::<NoLabelSet, f64, f64>(number, None)?
                    }
                    Sample::Number(number) => series.encode_gauge(number)?,
                    Sample::Histogram { sum, buckets } => {
                        let count: u64 = buckets.iter().map(|(_, count)| count).sum();
                        series.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)?
                    }
                }
            }
        }
        Ok(())
    }
}
