//! Draws scan speed against move cost, on logarithmic axes, with a point for every schema.

use std::ops::Range;

use super::report::Unit;
use super::runner::Measurement;

/// The scan, and the two rows that between them move in every schema that can.
pub const ROWS: [&str; 3] = ["subtree-10k", "move-10k", "move-10k-adjacency"];

const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 540.0;
const PLOT_X: Range<f64> = 84.0..690.0;
const PLOT_Y: Range<f64> = 480.0..76.0;
/// Where the schemas that cannot move are drawn.
const STATIC_X: f64 = 762.0;
const LINE_HEIGHT: f64 = 14.0;
const LETTER_WIDTH: f64 = 6.8;

struct Point {
    engine: &'static str,
    label: String,
    /// Documents a second.
    scan: f64,
    /// Nanoseconds.
    move_cost: Option<f64>,
}

/// Maps whole powers of ten onto pixels.
struct Axis {
    powers: Range<i32>,
    pixels: Range<f64>,
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64>, pixels: Range<f64>) -> Self {
        let powers: Vec<i32> = values.map(|value| value.log10().floor() as i32).collect();
        let bound = |power: Option<&i32>| power.copied().unwrap_or(0);
        Self { powers: bound(powers.iter().min())..bound(powers.iter().max()) + 1, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let share = (value.log10() - f64::from(self.powers.start)) / self.powers.len() as f64;
        (self.pixels.start + share * (self.pixels.end - self.pixels.start)).round()
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.powers.start..=self.powers.end).map(|power| 10f64.powi(power))
    }
}

/// One point for each schema. Of LMDB's ways to write a layout, each axis takes the best.
fn points(results: &[(&str, Vec<Measurement>)]) -> Vec<Point> {
    let label = |measurement: &Measurement| match measurement.candidate.engine {
        "cladedb" => "cladedb".to_owned(),
        _ => measurement.candidate.to_string().split('+').take(1).collect(),
    };
    let measurements = |rows: &'static [&str]| {
        results
            .iter()
            .filter(move |(row, _)| rows.contains(row))
            .flat_map(|(_, measurements)| measurements)
    };
    let best = |rows, name: &str| {
        measurements(rows)
            .filter(|measurement| label(measurement) == name)
            .map(|f| f.time)
            .min_by(f64::total_cmp)
    };
    let point = |measurement: &Measurement| {
        let label = label(measurement);
        let (scan, move_cost) = (1e9 / best(&ROWS[..1], &label)?, best(&ROWS[1..], &label));
        Some(Point { engine: measurement.candidate.engine, label, scan, move_cost })
    };
    let mut points: Vec<Point> = measurements(&ROWS[..1]).filter_map(point).collect();
    points.dedup_by(|a, b| a.label == b.label);
    points.sort_by(|a, b| b.scan.total_cmp(&a.scan));
    points
}

fn colour(engine: &str) -> &'static str {
    match engine {
        "cladedb" => "#c2410c",
        "sqlite" => "#1d4ed8",
        "lmdb" => "#047857",
        _ => "#6b7280",
    }
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x='{x}' y='{y}' {attributes}>{content}</text>\n")
}

fn grid_line(x: Range<f64>, y: Range<f64>) -> String {
    format!("<path d='M{} {}L{} {}' stroke='#e5e7eb'/>\n", x.start, y.start, x.end, y.end)
}

/// The chart as an SVG document.
pub fn draw(results: &[(&str, Vec<Measurement>)], nodes: usize) -> String {
    const MIDDLE: &str = "text-anchor='middle'";
    let points = points(results);
    let across = Axis::covering(points.iter().filter_map(|point| point.move_cost), PLOT_X);
    let up = Axis::covering(points.iter().map(|point| point.scan), PLOT_Y);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {HEIGHT}' width='{WIDTH}' \
         height='{HEIGHT}' font-family='sans-serif' font-size='12' fill='#374151'>\n\
         <rect width='{WIDTH}' height='{HEIGHT}' fill='#fff'/>\n"
    );
    svg += &text(
        PLOT_X.start,
        30.0,
        "font-size='17' font-weight='bold'",
        "Scan speed against move cost",
    );
    let subtitle = format!(
        "The subtrees nearest to 10,000 nodes, in a tree of {nodes}. Up and to the left is better."
    );
    svg += &text(PLOT_X.start, 50.0, "", &subtitle);
    for tick in across.ticks() {
        let x = across.place(tick);
        svg += &grid_line(x..x, PLOT_Y);
        let time = Unit::Nanoseconds.show(tick).replace(".00", "").replace(".0", "");
        svg += &text(x, PLOT_Y.start + 18.0, MIDDLE, &time);
    }
    for tick in up.ticks() {
        let y = up.place(tick);
        svg += &grid_line(PLOT_X, y..y);
        svg += &text(PLOT_X.start - 8.0, y + 4.0, "text-anchor='end'", &(tick / 1e6).to_string());
    }
    svg += &text(STATIC_X, PLOT_Y.start + 18.0, MIDDLE, "cannot move");
    svg +=
        &text(PLOT_X.start.midpoint(PLOT_X.end), HEIGHT - 16.0, MIDDLE, "Time to move a subtree");
    let turned = format!("{MIDDLE} transform='rotate(-90)'");
    let middle = PLOT_Y.start.midpoint(PLOT_Y.end);
    svg += &text(-middle, 28.0, &turned, "Million documents scanned a second");

    // Points come from the top down, so a label that would cover an earlier one moves down.
    let mut labels: Vec<(Range<f64>, f64)> = Vec::new();
    for point in points {
        let x = point.move_cost.map_or(STATIC_X, |cost| across.place(cost));
        let (y, colour) = (up.place(point.scan), colour(point.engine));
        let span = x - 6.0..x + 10.0 + LETTER_WIDTH * point.label.len() as f64;
        let above =
            labels.iter().filter(|(other, _)| other.start < span.end && span.start < other.end);
        let baseline = above.map(|(_, baseline)| baseline + LINE_HEIGHT).fold(y + 4.0, f64::max);
        let (radius, weight) = if point.engine == "cladedb" { (7, "bold") } else { (5, "normal") };
        svg += &format!("<circle cx='{x}' cy='{y}' r='{radius}' fill='{colour}' stroke='#fff'/>\n");
        svg += &text(
            x + 10.0,
            baseline,
            &format!("fill='{colour}' font-weight='{weight}'"),
            &point.label,
        );
        labels.push((span, baseline));
    }
    svg + "</svg>\n"
}
