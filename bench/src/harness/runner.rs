//! The method that every timed row shares.
//!
//! Each candidate first runs a short screening run. The best schemas of each engine go on to the measurement, where
//! they take turns for several rounds, so that the machine's noise falls on all alike. A measurement is
//! the median of a candidate's rounds, in wall time, and an engine's is that of its best selected schema.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// How much slower than its engine's best a schema may be in the screening run, and still reach the measurement.
const SCREENING_FACTOR: f64 = 1.5;
const SELECTED_PER_ENGINE: usize = 2;

/// One way of doing a row's work with one engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub engine: &'static str,
    pub schema: &'static str,
}

impl std::fmt::Display for Candidate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.engine, self.schema)
    }
}

/// One candidate's go at a row.
#[derive(Clone, Copy)]
pub struct Trial {
    /// The same for all candidates of a round, and so a seed for its work. The screening run is round 0.
    pub round: usize,
    /// The share of the row's operations and of its time limit that the trial gets.
    pub share: f64,
}

impl Trial {
    /// A trial outside any benchmark, at full length.
    pub const WHOLE: Self = Self { round: 0, share: 1.0 };

    /// Starts the timer of a trial that at full length has this many operations and seconds.
    pub fn start_timer(self, operations: usize, seconds: f64) -> BatchTimer {
        BatchTimer {
            operations: (operations as f64 * self.share).ceil() as usize,
            limit: Duration::from_secs_f64(seconds * self.share),
            began: Instant::now(),
            least_batch: 1,
            done: 0,
            spent: Duration::ZERO,
        }
    }
}

/// Cuts a trial into batches, so that a slow schema stops on time though no operation is timed
/// alone, and so that work is made and answers are checked off the clock.
pub struct BatchTimer {
    operations: usize,
    limit: Duration,
    began: Instant,
    pub least_batch: usize,
    pub done: usize,
    pub spent: Duration,
}

impl BatchTimer {
    /// The numbers of the operations in the next batch, until the trial is over.
    pub fn next_batch(&mut self) -> Option<std::ops::Range<usize>> {
        // On a deep tree the model can be far slower than the engine that it checks.
        let late = self.spent > self.limit || self.began.elapsed() > 4 * self.limit;
        if self.done == self.operations || (late && self.done > 0) {
            return None;
        }
        let in_a_slice = self.done as f64 * 0.02 / self.spent.as_secs_f64();
        let len = (in_a_slice as usize).min(self.done).max(self.least_batch);
        let len = len.min(self.operations - self.done);
        self.done += len;
        Some(self.done - len..self.done)
    }

    /// Runs `work` on the clock.
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.spent += start.elapsed();
        result
    }

    /// The time spent for each of `units`.
    pub fn per(&self, units: u64) -> Sample {
        Sample::from(self.spent.as_nanos() as f64 / units.max(1) as f64)
    }
}

/// What a trial measured, in nanoseconds.
pub struct Sample {
    pub time: f64,
    /// The latency of each commit, in the rows that report them.
    pub commits: Vec<f64>,
}

impl From<f64> for Sample {
    fn from(time: f64) -> Self {
        Self { time, commits: Vec::new() }
    }
}

/// Runs a trial of reads. A screening run is the better of two, so that neither first touches of its pages
/// nor a stall keeps a schema from the measurement, unless it is so slow that they cannot matter.
pub fn warmed(trial: Trial, mut run: impl FnMut() -> Result<Sample>) -> Result<Sample> {
    let (sample, time) = timed(&mut run)?;
    if trial.round > 0 || time > 1e9 {
        return Ok(sample);
    }
    Ok(run()?.time.min(sample.time).into())
}

/// Runs `work`, and returns its result and its nanoseconds.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_nanos() as f64))
}

/// A candidate's result, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub candidate: Candidate,
    pub time: f64,
    /// The median and the 99th percentile of single commits.
    pub commits: Option<[f64; 2]>,
    /// Otherwise the measurement is from the screening run alone.
    pub is_selected: bool,
}

impl Measurement {
    /// Takes the median of `samples`.
    pub fn new(candidate: Candidate, samples: &[Sample], is_selected: bool) -> Self {
        let mut times: Vec<f64> = samples.iter().map(|sample| sample.time).collect();
        let mut commits: Vec<f64> = samples.iter().flat_map(|s| &s.commits).copied().collect();
        let commits = (!commits.is_empty()).then(|| [0.5, 0.99].map(|q| quantile(&mut commits, q)));
        Self { candidate, time: quantile(&mut times, 0.5), commits, is_selected }
    }
}

/// The least value that at least `share` of the values do not exceed.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (values.len() as f64 * share).ceil() as usize;
    *values.select_nth_unstable_by(rank.max(1) - 1, f64::total_cmp).1
}

/// The best selected schema of an engine.
pub fn best<'a>(measurements: &'a [Measurement], engine: &str) -> Option<&'a Measurement> {
    let selected = measurements.iter().filter(|f| f.is_selected && f.candidate.engine == engine);
    selected.min_by(|a, b| a.time.total_cmp(&b.time))
}

/// How long the benchmarks are.
#[derive(Clone, Copy)]
pub struct RunLength {
    /// The rounds of a measurement whose trials take seconds. One of reads has two more.
    pub rounds: usize,
    /// The share of its full length that a trial in a measurement gets.
    pub share: f64,
}

impl RunLength {
    /// The effort for a row whose trials are short.
    pub fn for_reads(self) -> Self {
        Self { rounds: self.rounds + 2, ..self }
    }

    /// Benchmarks the candidates. `run` gives a trial to the one at an index.
    pub fn run_benchmark(
        self,
        candidates: &[Candidate],
        mut run: impl FnMut(usize, Trial) -> Result<Sample>,
    ) -> Result<Vec<Measurement>> {
        let mut run =
            |index, trial| run(index, trial).with_context(|| candidates[index].to_string());
        let screening = Trial { round: 0, share: self.share / 6.0 };
        let mut measurements = Vec::new();
        for (index, &candidate) in candidates.iter().enumerate() {
            measurements.push(Measurement::new(candidate, &[run(index, screening)?], false));
        }
        let mut selected: Vec<(usize, Vec<Sample>)> = (0..measurements.len())
            .filter(|&index| qualifies(&measurements[index], &measurements))
            .map(|index| (index, Vec::new()))
            .collect();
        for round in 1..=self.rounds {
            for (index, samples) in &mut selected {
                samples.push(run(*index, Trial { round, share: self.share })?);
            }
            // Nobody always follows the same rival.
            selected.reverse();
        }
        for (index, samples) in selected.into_iter().filter(|_| self.rounds > 0) {
            measurements[index] = Measurement::new(candidates[index], &samples, true);
        }
        Ok(measurements)
    }
}

fn qualifies(measurement: &Measurement, screening: &[Measurement]) -> bool {
    let engine = measurement.candidate.engine;
    let faster =
        || screening.iter().filter(|f| f.candidate.engine == engine && f.time < measurement.time);
    faster().count() < SELECTED_PER_ENGINE
        && faster().all(|rival| measurement.time <= rival.time * SCREENING_FACTOR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn engine_result_is_median_of_best_selected_schema() {
        let candidates =
            ["lucky", "steady", "slow"].map(|schema| Candidate { engine: "peer", schema });
        let times = [[10.0, 50.0, 5.0, 60.0], [12.0, 13.0, 900.0, 11.0], [17.0, 1.0, 1.0, 1.0]];
        let run_length = RunLength { rounds: 3, share: 1.0 };
        let measurements = run_length
            .run_benchmark(&candidates, |i, trial| Ok(times[i][trial.round].into()))
            .unwrap();
        let winner = best(&measurements, "peer").unwrap();
        assert_eq!((winner.candidate.schema, winner.time), ("steady", 13.0));
        assert!(!measurements[2].is_selected);
    }

    #[test]
    fn batches_cover_trial_once() {
        let mut timer = Trial::WHOLE.start_timer(1000, 1e6);
        let numbers = std::iter::from_fn(|| timer.next_batch()).flatten();
        assert!(numbers.eq(0..1000));
    }

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let mut values: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([0.5, 0.99].map(|share| quantile(&mut values, share)), [100.0, 198.0]);
    }
}
