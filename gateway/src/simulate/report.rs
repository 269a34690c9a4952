//! A comparison as one self-contained HTML page.

use maud::{PreEscaped, html};
use plotters::prelude::*;

use super::summary::{Comparison, ConfigResult, Point, mean};
use crate::support::html;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(128, 128, 128),
];
/// Readable on the light and the dark background.
const INK: RGBColor = RGBColor(125, 131, 140);

type PlotError = DrawingAreaErrorKind<std::io::Error>;

#[derive(Clone, Copy)]
struct Axis(&'static str, fn(&Point) -> f64);

pub fn render(comparison: &Comparison) -> Result<String, PlotError> {
    let load_only_rises = comparison.fill.is_some() && !comparison.departures;
    let across =
        if load_only_rises { Axis("Offered load, %", |it| it.offered) } else { Axis("Arrivals", |it| it.arrivals) };
    let plots = [
        ("Idle GPUs that a pod asked for", Axis("% of GPUs", |it| it.unallocated - (100.0 - it.offered).max(0.0))),
        ("Unallocated GPUs", Axis("% of GPUs", |it| it.unallocated)),
        ("Failed pods", Axis("Pods", |it| it.failed)),
    ];
    let draw = |(title, up)| Ok((title, plot(&comparison.configs, across, up)?));
    let plots: Vec<_> = plots.into_iter().map(draw).collect::<Result<_, PlotError>>()?;

    let names = || {
        comparison.configs.iter().zip(COLOURS.iter().cycle()).map(|(config, RGBColor(r, g, b))| {
            html! {
                span.key style=(format!("background:rgb({r},{g},{b})")) {} (config.config)
            }
        })
    };
    let body = html! {
        h1 { "Simulation" }
        p { (comparison.headline()) }
        @for note in &comparison.notes { p.faint { (note) } }
        table {
            tr { th { "Measure" } @for name in names() { th.number { (name) } } }
            @for row in comparison.rows() {
                tr { @for (at, cell) in row.iter().enumerate() { td class=(if at == 0 { "spaced" } else { "number" }) { (cell) } } }
            }
        }
        .plots {
            @for (title, svg) in plots {
                figure { h2 { (title) } (PreEscaped(svg)) figcaption { @for name in names() { (name) " " } } }
            }
        }
    };
    Ok(html::page("extender-gateway simulation", body))
}

/// No text of the user's goes into the SVG; the legend is HTML.
fn plot(configs: &[ConfigResult], across: Axis, up: Axis) -> Result<String, PlotError> {
    let line = |config: &ConfigResult| -> Vec<(f64, f64)> {
        let at = |step, axis: Axis| mean(config.runs.iter().filter_map(|run| run.curve.get(step)).map(axis.1));
        (0..).map_while(|step| at(step, across).zip(at(step, up))).collect()
    };
    let lines: Vec<_> = configs.iter().map(line).collect();
    let (width, height) = lines.iter().flatten().fold((1.0, 1.0), |(w, h): (f64, f64), &(x, y)| (w.max(x), h.max(y)));

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (560, 340)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(14)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..width, 0.0..height * 1.05)?;
        let number = |value: &f64| format!("{}", (value * 100.0).round() / 100.0);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.2))
            .axis_style(INK)
            .label_style(("sans-serif", 16, &INK))
            .x_labels(8)
            .y_labels(8)
            .x_label_formatter(&number)
            .y_label_formatter(&number)
            .x_desc(across.0)
            .y_desc(up.0)
            .draw()?;
        for (points, colour) in lines.into_iter().zip(COLOURS.iter().cycle()) {
            chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        }
        area.present()?;
    }
    Ok(svg)
}
