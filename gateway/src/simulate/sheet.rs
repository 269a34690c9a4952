//! CSV as spreadsheets save it.

use csv::StringRecord;

/// The header may follow this many rows of titles.
const MAX_TITLE_ROWS: usize = 50;
const MAX_ROWS: usize = 1_000_000;
/// Every whole number up to this is exact as a float, and none of our units overflows with it.
const MAX_NUMBER: f64 = 1e15;

#[derive(Debug, thiserror::Error)]
pub enum SheetError {
    #[error("no header row names the columns {0}")]
    NoHeader(String),
    #[error("line {line}: {problem}")]
    Row { line: usize, problem: String },
    #[error("line {line}, column {column} ({name}): {value:?} {problem}")]
    Cell { line: usize, column: usize, name: &'static str, value: String, problem: String },
    #[error(transparent)]
    Csv(#[from] csv::Error),
}

struct Header<'a> {
    text: &'a str,
    names: Vec<String>,
    /// Sheets that separate cells with semicolons do so because the comma is their decimal mark.
    decimal_mark: char,
}

pub struct Row<'a> {
    header: &'a Header<'a>,
    cells: &'a StringRecord,
}

/// Reads each row below the header that has the `required` columns. Empty rows are passed over.
pub fn read<T>(
    text: &str,
    required: &[&str],
    mut read_row: impl FnMut(&Row) -> Result<T, SheetError>,
) -> Result<Vec<T>, SheetError> {
    let (header, records) = find_header(text, required)?;
    let mut rows = Vec::new();
    for cells in records {
        let row = Row { header: &header, cells: &cells? };
        if row.cells.iter().all(str::is_empty) {
            continue;
        }
        if rows.len() == MAX_ROWS {
            return Err(row.fault(format!("the file has more than the limit of {MAX_ROWS} rows")));
        }
        if row.cells.iter().skip(header.names.len()).any(|cell| !cell.is_empty()) {
            return Err(row.fault(format!("{} cells, but the header has {}", row.cells.len(), header.names.len())));
        }
        rows.push(read_row(&row)?);
    }
    Ok(rows)
}

fn find_header<'a>(
    text: &'a str,
    required: &[&str],
) -> Result<(Header<'a>, impl Iterator<Item = csv::Result<StringRecord>> + use<'a>), SheetError> {
    let mut fewest_missing = required.to_vec();
    for delimiter in [b',', b';', b'\t'] {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = reader.from_reader(text.as_bytes()).into_records();
        for _ in 0..=MAX_TITLE_ROWS {
            let Some(cells) = records.next().transpose()? else { break };
            let names: Vec<String> = cells.iter().map(|name| name.to_lowercase().replace([' ', '-'], "_")).collect();
            let missing: Vec<&str> = required.iter().copied().filter(|it| !names.iter().any(|n| n == it)).collect();
            if missing.is_empty() {
                let header = Header { text, names, decimal_mark: if delimiter == b';' { ',' } else { '.' } };
                if let Some(twice) = required.iter().find(|it| header.names.iter().filter(|n| n == it).count() > 1) {
                    return Err(Row { header: &header, cells: &cells }.fault(format!("two columns are named {twice}")));
                }
                return Ok((header, records));
            }
            if missing.len() < fewest_missing.len() {
                fewest_missing = missing;
            }
        }
    }
    let nearest = (fewest_missing != required).then(|| format!("; the nearest lacks {}", fewest_missing.join(", ")));
    Err(SheetError::NoHeader(required.join(", ") + &nearest.unwrap_or_default()))
}

impl Row<'_> {
    /// Empty when the column or the cell is absent.
    pub fn text(&self, name: &str) -> &str {
        self.column(name).and_then(|at| self.cells.get(at)).unwrap_or_default()
    }

    pub fn name(&self, name: &'static str) -> Result<&str, SheetError> {
        match self.text(name) {
            "" => Err(self.bad_cell(name, "is empty")),
            text if text.eq_ignore_ascii_case("total") => Err(self.bad_cell(name, "starts a row of sums; delete it")),
            text => Ok(text),
        }
    }

    pub fn optional_number(&self, name: &'static str) -> Result<Option<f64>, SheetError> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty());
        text.map(|text| number(text, self.header.decimal_mark).map_err(|why| self.bad_cell(name, why))).transpose()
    }

    pub fn count(&self, name: &'static str, most: i64) -> Result<i64, SheetError> {
        match self.optional_number(name)? {
            None => Err(self.bad_cell(name, "is empty")),
            Some(value) if value.fract() != 0.0 => Err(self.bad_cell(name, "is not a whole number")),
            Some(value) if value > most as f64 => Err(self.bad_cell(name, format!("is above the limit of {most}"))),
            Some(value) => Ok(value as i64),
        }
    }

    pub fn bad_cell(&self, name: &'static str, problem: impl Into<String>) -> SheetError {
        let (column, value) = (self.column(name).map_or(0, |at| at + 1), self.text(name).chars().take(60).collect());
        SheetError::Cell { line: self.line(), column, name, value, problem: problem.into() }
    }

    fn fault(&self, problem: String) -> SheetError {
        SheetError::Row { line: self.line(), problem }
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.header.names.iter().position(|known| known == name)
    }

    /// The reader's own count stops before the line ends that precede a row.
    fn line(&self) -> usize {
        let (before, rest) = self.header.text.as_bytes().split_at(self.cells.position().map_or(0, |at| at.byte() as _));
        let leading = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
        let count = |end: u8| before.iter().chain(leading.clone()).filter(|byte| **byte == end).count();
        1 + count(b'\n').max(count(b'\r'))
    }
}

/// Reads `12000`, `12,000`, `12 000`, `12.000,00` or `1.2E+04`.
fn number(text: &str, usual_decimal_mark: char) -> Result<f64, &'static str> {
    const NOT_A_NUMBER: &str = "is not a number";
    let is_mark = |c: char| c == ',' || c == '.';
    let (whole, fraction) = match text.rfind(is_mark).map(|at| text.split_at(at)) {
        Some((whole, marked)) => {
            let (mark, digits) = marked.split_at(1);
            let could_group = digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit());
            let is_first_group = (1..=3).contains(&whole.len()) && !whole.starts_with('0');
            match could_group && is_first_group {
                true if mark.starts_with(usual_decimal_mark) => {
                    return Err("could hold a decimal mark or a thousands separator; write it without one");
                }
                groups if groups || whole.contains(mark) => (text, "0"),
                _ => (whole, digits),
            }
        }
        None => (text, ""),
    };
    let groups: Vec<&str> = whole.split(|c: char| is_mark(c) || c.is_whitespace() || c == '\'' || c == '’').collect();
    // Indian grouping has pairs of digits before the last three.
    let is_grouped = groups.iter().skip(1).all(|group| (2..=3).contains(&group.len()))
        && groups.iter().skip(1).next_back().is_none_or(|last| last.len() == 3);
    let plain = if fraction.is_empty() { groups.concat() } else { format!("{}.{fraction}", groups.concat()) };
    match plain.parse::<f64>() {
        Ok(value) if !is_grouped || !value.is_finite() => Err(NOT_A_NUMBER),
        Ok(value) if value < 0.0 => Err("is negative"),
        Ok(value) if value > MAX_NUMBER => Err("is too large"),
        parsed => parsed.map_err(|_| NOT_A_NUMBER),
    }
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn numbers_read_as_spreadsheets_write_them() {
        for text in ["12000", "12,000", "12 000", "12\u{a0}000", "12'000", "12000.0", "12,000.00", "1.2E+04"] {
            assert_eq!(number(text, '.'), Ok(12000.0), "{text}");
        }
        for text in ["12.000", "12000,00", "12.000,00", "1,2E+04"] {
            assert_eq!(number(text, ','), Ok(12000.0), "{text}");
        }
        assert_eq!(number("1.048.576", '.'), Ok(1_048_576.0));
        assert_eq!(number("10,48,576", '.'), Ok(1_048_576.0));
        assert_eq!(number("0.125", '.'), Ok(0.125));
    }

    #[test]
    fn doubtful_numbers_are_refused() {
        for text in ["12.000", "1,2,3", "12 0", "-4", "inf", "NaN", "1e99", "8 cores", ",", "é.é"] {
            assert!(number(text, '.').is_err(), "{text}");
        }
        assert!(number("12,000", ',').is_err());
    }
}
