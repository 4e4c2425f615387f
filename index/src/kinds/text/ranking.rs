//! BM25, and the selection of the best matches by block-max MaxScore.
//!
//! The rows are processed in windows within which each term has one block. A window whose blocks
//! cannot beat the worst kept result is not decoded. In the others, the terms that cannot beat it
//! together only add to the scores of the remaining terms' rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::cursor::END_ROW;
use super::matcher::TextMatcher;
use crate::{Result, RowId};

/// BM25's `k1`.
const SATURATION: f64 = 1.2;
/// BM25's `b`.
const LENGTH_NORMALIZATION: f64 = 0.75;
/// Covers the rounding error of summing bounds in another order than scores.
const ROUNDING_MARGIN: f64 = 1.0 + 1e-9;

pub(super) struct Bm25Scorer {
    /// For each positive term, its inverse document frequency times `SATURATION + 1`.
    term_weights: Vec<f64>,
    length_factor: f64,
}

impl Bm25Scorer {
    pub fn new(matcher: &TextMatcher<'_>, document_count: u64, total_length: u64) -> Self {
        let term_weights = matcher.cursors[..matcher.positive_count].iter().map(|cursor| {
            let absent_count = document_count.saturating_sub(cursor.document_count) as f64;
            let odds = (absent_count + 0.5) / (cursor.document_count as f64 + 0.5);
            odds.ln_1p() * (SATURATION + 1.0)
        });
        let inverse_average_length = document_count as f64 / total_length.max(1) as f64;
        let length_factor = SATURATION * LENGTH_NORMALIZATION * inverse_average_length;
        Self { term_weights: term_weights.collect(), length_factor }
    }

    #[inline(always)]
    fn score_term(&self, term_weight: f64, (frequency, length): (u32, u32)) -> f64 {
        let frequency = f64::from(frequency);
        let norm =
            SATURATION * (1.0 - LENGTH_NORMALIZATION) + self.length_factor * f64::from(length);
        term_weight * frequency / (frequency + norm)
    }

    #[inline]
    pub fn score_row(&self, matcher: &mut TextMatcher<'_>, row: RowId) -> Result<f64> {
        let mut score = 0.0;
        for (cursor, weight) in matcher.cursors.iter_mut().zip(&self.term_weights) {
            if cursor.seek(row)? == row {
                score += self.score_term(*weight, cursor.get_impact());
            }
        }
        Ok(score)
    }

    /// See [`TextMatches::find_best`](crate::TextMatches::find_best).
    pub fn find_best(
        &self,
        mut matcher: TextMatcher<'_>,
        limit: usize,
        accept: &mut dyn FnMut(RowId) -> Result<bool>,
    ) -> Result<Vec<(RowId, f64)>> {
        // Scores are positive, so their bits sort as they do. The worst result is at the top.
        let mut best = BinaryHeap::<(Reverse<u64>, RowId)>::new();
        let mut threshold = if limit == 0 { f64::INFINITY } else { 0.0 };
        // For each term, the row bound and the greatest score of its current block.
        let mut block_maxima = vec![None::<(RowId, f64)>; self.term_weights.len()];
        let mut bounds = Vec::new();
        let mut target = 0;
        while target != END_ROW {
            let mut last_row = END_ROW - 1;
            bounds.clear();
            for (index, block_max) in block_maxima.iter_mut().enumerate() {
                let (row_bound, max_score) = match *block_max {
                    Some(current) if current.0 >= target => current,
                    _ => {
                        *block_max.insert(matcher.cursors[index].find_block_max(target, |it| {
                            self.score_term(self.term_weights[index], it)
                        })?)
                    }
                };
                last_row = last_row.min(row_bound);
                bounds.push((max_score, index));
            }
            // A later row loses a tie, so a window must exceed the threshold.
            if bounds.iter().fold(0.0, |sum, (max_score, _)| sum + max_score) > threshold {
                select_driving_terms(&mut bounds, threshold, &mut matcher.driving);
                while let row = matcher.find_match(target, last_row)?
                    && row <= last_row
                {
                    let score = self.score_row(&mut matcher, row)?;
                    if score > threshold && accept(row)? {
                        if best.len() == limit {
                            best.pop();
                        }
                        best.push((Reverse(score.to_bits()), row));
                        if let Some((Reverse(bits), _)) =
                            best.peek().filter(|_| best.len() == limit)
                        {
                            threshold = f64::from_bits(*bits);
                        }
                    }
                    target = row + 1;
                }
            }
            target = last_row + 1;
        }
        let best = best.into_sorted_vec().into_iter();
        Ok(best.map(|(Reverse(bits), row)| (row, f64::from_bits(bits))).collect())
    }
}

/// Fills `driving` with the terms of which a row needs one to exceed `threshold`. `bounds` holds
/// the greatest score and the index of each term.
fn select_driving_terms(bounds: &mut [(f64, usize)], threshold: f64, driving: &mut Vec<usize>) {
    bounds.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
    driving.clear();
    let mut sum = 0.0;
    for (max_score, index) in bounds {
        sum += *max_score;
        if sum * ROUNDING_MARGIN > threshold {
            driving.push(*index);
        }
    }
}
