//! Infers one type for a column from all of its cells.
//!
//! A column is parsed under both decimal marks at once. If only one succeeds, that is the column's
//! mark, and also decides columns such as `1,234` for which both succeed.

use crate::Result;
use crate::transfer::date::{DateError, parse_date};
use crate::transfer::format_excerpt;
use crate::transfer::import::error::make_line_error;
use crate::transfer::number::{
    DecimalMark, ParsedNumber, get_fraction_digits, parse_boolean, parse_number,
    parse_plain_integer, resembles_number,
};

/// A double represents every integer up to this.
const MAX_EXACT_INTEGER: u64 = 1 << 53;
/// The number of cells of a text column that are examined for a note.
const SAMPLE_CELLS: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ColumnType {
    Int32,
    Int64,
    Double,
    Boolean,
    Text,
    // These are never inferred from text.
    Decimal,
    Date,
    ObjectId,
    Uuid,
    Json,
}

impl ColumnType {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Double | Self::Decimal)
    }
}

#[derive(Clone, Copy)]
pub(super) struct ColumnFormat {
    pub column_type: ColumnType,
    pub mark: DecimalMark,
    /// Whether cells such as `1.1` and `1.10` may both occur.
    pub may_have_collisions: bool,
}

impl ColumnFormat {
    pub const TEXT: Self = Self {
        column_type: ColumnType::Text,
        mark: DecimalMark::Point,
        may_have_collisions: false,
    };
}

/// A line number, and the quoted excerpt of a cell on it.
pub(super) type CellExample = (u64, String);

/// The statistics of a column under one decimal mark.
#[derive(Clone, Default)]
struct NumberStatistics {
    max_magnitude: u64,
    sum: f64,
    has_doubles: bool,
    has_fractions: bool,
    has_trailing_zero: bool,
    /// Bit n is set if a fraction has n digits.
    fraction_lengths: u64,
    first_non_number: Option<CellExample>,
}

impl NumberStatistics {
    #[inline]
    fn add_integer(&mut self, value: i64) {
        // The complement gives the minimum of each integer type the magnitude of its maximum.
        let magnitude = if value < 0 { !value } else { value };
        self.max_magnitude = self.max_magnitude.max(magnitude as u64);
        self.sum += value as f64;
    }

    fn add_cell(&mut self, line: u64, cell: &str, mark: DecimalMark, is_key: bool) {
        if self.first_non_number.is_some() {
            return;
        }
        match parse_number(cell, mark) {
            Some(ParsedNumber::Integer(value)) if !is_key => self.add_integer(value),
            Some(ParsedNumber::Double(value)) if !is_key => {
                self.has_doubles = true;
                self.sum += value;
                if value.fract() != 0.0 {
                    self.has_fractions = true;
                    let digits = get_fraction_digits(cell, mark).unwrap_or_default();
                    self.has_trailing_zero |= digits.ends_with('0');
                    self.fraction_lengths |= 1 << digits.len().min(63);
                }
            }
            // Data frames write ids as `12.0`, but `1.1` and `1.10` are two ids.
            Some(ParsedNumber::Double(value))
                if cell.strip_suffix(".0").and_then(parse_plain_integer) == Some(value as i64) =>
            {
                self.add_integer(value as i64);
            }
            _ => self.first_non_number = Some((line, format_excerpt(cell))),
        }
    }

    fn get_type(&self) -> Option<ColumnType> {
        match self.max_magnitude {
            _ if self.first_non_number.is_some() => None,
            magnitude if self.has_doubles => {
                (magnitude < MAX_EXACT_INTEGER).then_some(ColumnType::Double)
            }
            magnitude if magnitude <= i32::MAX as u64 => Some(ColumnType::Int32),
            _ => Some(ColumnType::Int64),
        }
    }
}

/// The statistics of one column, or of all columns that share a type.
#[derive(Clone, Default)]
pub(super) struct ColumnEvidence {
    is_key: bool,
    cell_count: u64,
    number_like_count: u64,
    boolean_count: u64,
    is_text: bool,
    point: NumberStatistics,
    comma: NumberStatistics,
    /// The first cell with a point or a comma, whose value depends on the decimal mark.
    first_with_mark: Option<CellExample>,
    has_comma: bool,
    /// The first cell, if it is a date in a format that does not sort as text.
    localized_date: Option<CellExample>,
}

/// The evidence of the whole table for its decimal mark.
#[derive(Clone, Copy)]
pub(super) struct DecimalMarkEvidence {
    pub specified: Option<DecimalMark>,
    /// The mark on which all unambiguous columns agree.
    pub implied: Option<DecimalMark>,
    pub delimiter: u8,
}

impl ColumnEvidence {
    pub fn for_keys() -> Self {
        Self { is_key: true, ..Self::default() }
    }

    pub fn is_key(&self) -> bool {
        self.is_key
    }

    pub fn is_empty(&self) -> bool {
        self.cell_count == 0
    }

    #[inline]
    pub fn add_cell(&mut self, line: u64, cell: &str) {
        if self.is_text && self.cell_count >= SAMPLE_CELLS {
            return;
        }
        self.cell_count += 1;
        if let Some(value) = parse_plain_integer(cell) {
            self.number_like_count += 1;
            self.point.add_integer(value);
            self.comma.add_integer(value);
        } else {
            self.add_non_integer(line, cell);
        }
    }

    fn add_non_integer(&mut self, line: u64, cell: &str) {
        self.point.add_cell(line, cell, DecimalMark::Point, self.is_key);
        self.comma.add_cell(line, cell, DecimalMark::Comma, self.is_key);
        let is_numeric = self.is_numeric();
        self.boolean_count += u64::from(parse_boolean(cell).is_some());
        self.is_text = !is_numeric && self.boolean_count < self.cell_count;
        let is_code = cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit());
        self.number_like_count += u64::from(is_numeric || !is_code && resembles_number(cell));
        self.has_comma |= cell.contains(',');
        if self.first_with_mark.is_none() && cell.contains(['.', ',']) {
            self.first_with_mark = Some((line, format_excerpt(cell)));
        }
        if self.cell_count == 1
            && cell.as_bytes().get(4) != Some(&b'-')
            && parse_date(cell, None) != Err(DateError::Invalid)
        {
            self.localized_date = Some((line, format_excerpt(cell)));
        }
    }

    /// Whether there are cells, and all are numbers.
    pub fn is_numeric(&self) -> bool {
        self.cell_count > 0
            && (self.point.first_non_number.is_none() || self.comma.first_non_number.is_none())
    }

    /// Whether `cell` is the non-zero sum of the cells, apart from rounding to cents.
    pub fn has_sum(&self, cell: &str) -> bool {
        [(&self.point, DecimalMark::Point), (&self.comma, DecimalMark::Comma)].iter().any(
            |(statistics, mark)| {
                let tolerance = if statistics.has_fractions {
                    0.011 + statistics.sum.abs() * 1e-9
                } else {
                    0.0
                };
                let is_sum =
                    |number: ParsedNumber| (number.to_f64() - statistics.sum).abs() <= tolerance;
                statistics.first_non_number.is_none()
                    && statistics.sum != 0.0
                    && parse_number(cell, *mark).is_some_and(is_sum)
            },
        )
    }

    /// The later of the first non-numbers under each decimal mark.
    pub fn get_non_number(&self) -> Option<&CellExample> {
        let cells = [&self.point.first_non_number, &self.comma.first_non_number];
        cells.into_iter().flatten().max_by_key(|(line, _)| line)
    }

    /// The decimal mark, if only one is consistent with this column.
    pub fn get_implied_mark(&self) -> Option<DecimalMark> {
        match (self.point.get_type(), self.comma.get_type()) {
            (Some(ColumnType::Double), None) if self.point.has_fractions => {
                Some(DecimalMark::Point)
            }
            (None, Some(ColumnType::Double)) if self.has_comma => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    pub fn infer_format(&self, name: &str, table: DecimalMarkEvidence) -> Result<ColumnFormat> {
        use DecimalMark::{Comma, Point};
        if !self.is_key && self.cell_count > 0 && self.boolean_count == self.cell_count {
            return Ok(ColumnFormat { column_type: ColumnType::Boolean, ..ColumnFormat::TEXT });
        }
        // In a comma-separated file, `1,2` is more often a list than a number.
        let implied = table.implied.filter(|&mark| mark == Point || table.delimiter != b',');
        let mark = match (self.point.get_type(), self.comma.get_type(), &self.first_with_mark) {
            _ if self.is_key => Point,
            _ if let Some(mark) = table.specified => mark,
            (Some(_), Some(_), Some((line, cell))) => match implied {
                Some(mark) => mark,
                None if !self.has_comma && table.delimiter != b';' => Point,
                None => {
                    let remedy =
                        format!("pass --decimal point, --decimal comma or --string {name:?}");
                    let detail = format!("{cell} may have a decimal or a thousands mark; {remedy}");
                    return Err(make_line_error(*line, detail));
                }
            },
            (None, Some(_), _) if table.delimiter != b',' && self.get_implied_mark().is_some() => {
                Comma
            }
            (None, Some(_), _) => implied.unwrap_or(Point),
            _ => Point,
        };
        let statistics = if mark == Point { &self.point } else { &self.comma };
        Ok(ColumnFormat {
            column_type: statistics.get_type().unwrap_or(ColumnType::Text),
            mark,
            may_have_collisions: statistics.has_trailing_zero
                && statistics.fraction_lengths.count_ones() > 1,
        })
    }

    /// The advice for a column that is text because of the cell `get_non_number`.
    pub fn format_number_remedy(&self, cell: &str) -> String {
        match self.comma.get_type() {
            Some(_) => "pass --decimal comma".to_owned(),
            None => format!("correct it, or pass --null {cell} if it stands for no value"),
        }
    }

    /// Explains why a column is text, if most of its cells resemble numbers or dates.
    pub fn format_text_note(&self, name: &str) -> Option<String> {
        if let Some((line, cell)) = &self.localized_date {
            return Some(format!(
                "column {name:?} stays text; to store dates such as {cell} on line {line}, \
                 pass --date {name:?}"
            ));
        }
        let (line, cell) = self.get_non_number()?;
        let is_code = cell.starts_with("\"0") && !cell.contains(['.', ',']);
        (self.number_like_count * 2 >= self.cell_count && !is_code).then(|| {
            let remedy = self.format_number_remedy(cell);
            format!("column {name:?} stays text, because {cell} on line {line} is not a plain number; {remedy}")
        })
    }
}
