//! A JSON cursor that steps over what it is not asked for at several GB/s.
//!
//! Volcano sends every pod of every node, and we read a few hundred bytes of it. A value that is
//! stepped over is checked for closed strings and balanced brackets, and no further; a value that
//! is read goes through serde_json.

use serde::Deserialize;
use wide::u8x16;

const BLOCK: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("a key is not text: {0}")]
    Key(std::str::Utf8Error),
    #[error("the JSON ends early")]
    Truncated,
    #[error("expected {expected} at byte {at}")]
    Unexpected { expected: &'static str, at: usize },
    #[error("in the value at byte {at}: {source}")]
    Value { at: usize, source: serde_json::Error },
    #[error("{0} is missing")]
    Missing(&'static str),
}

pub type Result<T> = std::result::Result<T, JsonError>;

pub struct Skim<'a> {
    bytes: &'a [u8],
    at: usize,
}

#[derive(Clone, Copy)]
pub struct Key<'a>(&'a [u8]);

impl<'a> Key<'a> {
    /// Ignores letter case, as Go's decoder does.
    #[inline]
    pub fn is(self, name: &str) -> bool {
        self.0.eq_ignore_ascii_case(name.as_bytes())
    }

    pub fn text(self) -> Result<&'a str> {
        str::from_utf8(self.0).map_err(JsonError::Key)
    }
}

impl<'a> Skim<'a> {
    /// Visits the members of the one object that `bytes` must hold.
    pub fn document(bytes: &'a [u8], member: impl FnMut(Key<'a>, &mut Self) -> Result<()>) -> Result<()> {
        let mut skim = Self { bytes, at: 0 };
        if skim.peek()? != b'{' {
            return Err(skim.unexpected("an object"));
        }
        skim.object(member)?;
        match skim.peek() {
            Ok(_) => Err(skim.unexpected("the end")),
            Err(_) => Ok(()),
        }
    }

    /// Visits each member and returns the object's bytes. A value left unread is stepped over.
    /// `null` has no members.
    pub fn object(&mut self, mut member: impl FnMut(Key<'a>, &mut Self) -> Result<()>) -> Result<&'a [u8]> {
        self.sequence(b'{', "an object", |skim| {
            if skim.peek()? != b'"' {
                return Err(skim.unexpected("a key"));
            }
            let key = match skim.plain_string()? {
                Some(key) => key,
                None => skim.raw().map(|quoted| &quoted[1..quoted.len() - 1])?,
            };
            if !skim.eat(b':')? {
                return Err(skim.unexpected("a colon"));
            }
            skim.visit(|skim| member(Key(key), skim))
        })
    }

    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<&'a [u8]> {
        self.sequence(b'[', "an array", |skim| skim.visit(&mut element))
    }

    /// Reads the next value; `null` gives the default.
    pub fn read<T: Deserialize<'a> + Default>(&mut self) -> Result<T> {
        let at = self.at;
        let value: Option<T> = serde_json::from_slice(self.raw()?).map_err(|source| JsonError::Value { at, source })?;
        Ok(value.unwrap_or_default())
    }

    /// Reads a string that has no escapes, as Kubernetes names and UIDs do not. `null` is empty.
    pub fn name(&mut self) -> Result<&'a str> {
        if self.is_null()? {
            return self.raw().map(|_| "");
        }
        let name = self.plain_string()?.and_then(|text| str::from_utf8(text).ok());
        name.ok_or_else(|| self.unexpected("a name"))
    }

    /// Steps over all that is left of the object being visited, once a member has been read.
    pub fn skip_members(&mut self) -> Result<()> {
        // Stop on the closing bracket, which `object` then takes.
        self.at += container_length(&self.bytes[self.at..], 1).ok_or(JsonError::Truncated)? - 1;
        Ok(())
    }

    /// Takes the next value if it is a string with no escapes. Keys and names are short, so a
    /// plain loop beats a search that has to be set up.
    #[inline]
    fn plain_string(&mut self) -> Result<Option<&'a [u8]>> {
        let [b'"', rest @ ..] = &self.bytes[self.at..] else { return Ok(None) };
        let length =
            rest.iter().position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ').ok_or(JsonError::Truncated)?;
        let text = (rest[length] == b'"').then(|| &rest[..length]);
        self.at += text.map_or(0, |text| text.len() + 2);
        Ok(text)
    }

    pub fn is_null(&mut self) -> Result<bool> {
        Ok(self.peek()? == b'n')
    }

    /// Steps over the next value and returns its bytes.
    pub fn raw(&mut self) -> Result<&'a [u8]> {
        let first = self.peek()?;
        let rest = &self.bytes[self.at..];
        let length = match first {
            b'{' | b'[' => container_length(rest, 0).ok_or(JsonError::Truncated)?,
            b'"' => string_length(rest).ok_or(JsonError::Truncated)?,
            _ => literal_length(rest).ok_or_else(|| self.unexpected("a value"))?,
        };
        self.at += length;
        Ok(&rest[..length])
    }

    fn sequence(
        &mut self,
        open: u8,
        expected: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<&'a [u8]> {
        if self.is_null()? {
            return self.raw();
        }
        let start = self.at;
        if !self.eat(open)? {
            return Err(self.unexpected(expected));
        }
        // In ASCII, each closing bracket is two after its opening one.
        let close = open + 2;
        if !self.eat(close)? {
            item(self)?;
            while self.eat(b',')? {
                item(self)?;
            }
            if !self.eat(close)? {
                return Err(self.unexpected("a comma or closing bracket"));
            }
        }
        Ok(&self.bytes[start..self.at])
    }

    fn visit(&mut self, visitor: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.peek()?;
        let start = self.at;
        visitor(self)?;
        if self.at == start {
            self.raw()?;
        }
        Ok(())
    }

    fn peek(&mut self) -> Result<u8> {
        loop {
            match self.bytes.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(&byte) => return Ok(byte),
                None => return Err(JsonError::Truncated),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == byte;
        self.at += usize::from(found);
        Ok(found)
    }

    fn unexpected(&self, expected: &'static str) -> JsonError {
        JsonError::Unexpected { expected, at: self.at }
    }
}

fn literal_length(bytes: &[u8]) -> Option<usize> {
    let keyword = ["null", "true", "false"].into_iter().find(|word| bytes.starts_with(word.as_bytes()));
    let number =
        || bytes.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count();
    Some(keyword.map_or_else(number, str::len)).filter(|length| *length > 0)
}

fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Finds the bracket that brings the nesting from `depth` to none, working on 64 bytes at a time
/// with a bit per byte.
fn container_length(bytes: &[u8], depth: u64) -> Option<usize> {
    let mut scan = BracketScan { depth, ..BracketScan::default() };
    let (blocks, tail) = bytes.as_chunks::<BLOCK>();
    for (index, block) in blocks.iter().enumerate() {
        if let Some(end) = scan.end_in(block) {
            return Some(index * BLOCK + end);
        }
    }
    let mut padded = [b' '; BLOCK];
    padded[..tail.len()].copy_from_slice(tail);
    scan.end_in(&padded).map(|end| blocks.len() * BLOCK + end)
}

#[derive(Default)]
struct BracketScan {
    depth: u64,
    /// All ones when the previous block ended inside a string.
    in_string: u64,
    /// 1 when the previous block ended with a backslash that escapes this one's first byte.
    escapes_first: u64,
}

impl BracketScan {
    #[inline(always)]
    fn end_in(&mut self, block: &[u8; BLOCK]) -> Option<usize> {
        let (lanes, _) = block.as_chunks::<16>();
        let lanes: [u8x16; 4] = std::array::from_fn(|lane| lanes[lane].into());
        let matching = |lanes: [u8x16; 4], byte| lanes.map(|lane| lane.simd_eq(u8x16::splat(byte)));
        let bits = |[a, b, c, d]: [u8x16; 4]| {
            [a, b, c, d].iter().rev().fold(0, |bits, lane| bits << 16 | u64::from(lane.to_bitmask()))
        };
        // Setting this bit turns square brackets into curly ones.
        let curly = lanes.map(|lane| lane | u8x16::splat(0x20));
        let (quotes, opens, closes) =
            (bits(matching(lanes, b'"')), bits(matching(curly, b'{')), bits(matching(curly, b'}')));
        let [a, b, c, d] = matching(lanes, b'\\');
        let mut backslashes = if (a | b | c | d).to_bitmask() == 0 { 0 } else { bits([a, b, c, d]) };

        let mut escaped = std::mem::take(&mut self.escapes_first);
        backslashes &= !escaped;
        while backslashes != 0 {
            let backslash = backslashes & backslashes.wrapping_neg();
            escaped |= backslash << 1;
            self.escapes_first = backslash >> 63;
            backslashes &= !(backslash | backslash << 1);
        }

        // A running XOR of the quotes marks every byte that is inside a string.
        let in_string =
            [1, 2, 4, 8, 16, 32].iter().fold(quotes & !escaped, |bits, shift| bits ^ bits << shift) ^ self.in_string;
        self.in_string = (in_string >> 63).wrapping_neg();
        let (opens, mut closes) = (opens & !in_string, closes & !in_string);

        let all_closed = u64::from(closes.count_ones());
        if all_closed >= self.depth {
            for closed in 1..=all_closed {
                let at = closes.trailing_zeros();
                if self.depth + u64::from((opens & ((1 << at) - 1)).count_ones()) == closed {
                    return Some(at as usize + 1);
                }
                closes &= closes - 1;
            }
        }
        self.depth = self.depth + u64::from(opens.count_ones()) - all_closed;
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::Value;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"["\\{}\[\]a é\n,:]{0,70}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            text.prop_map(Value::from)
        ];
        leaf.prop_recursive(5, 48, 6, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    fn members(bytes: &[u8]) -> Result<Vec<&[u8]>> {
        let mut values = Vec::new();
        Skim::document(bytes, |_, value| value.raw().map(|raw| values.push(raw)))?;
        Ok(values)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn finds_the_same_values_as_serde_json(a in any_json(), b in any_json(), pretty: bool) {
            let document = serde_json::json!({"a": a, "b": b});
            let text = if pretty { format!("{document:#}") } else { document.to_string() };
            let found: Vec<Value> = members(text.as_bytes())?.iter().map(|raw| serde_json::from_slice(raw).unwrap()).collect();
            prop_assert_eq!(found, [a, b]);
        }

        #[test]
        fn skipping_the_rest_of_an_object_lands_after_it(rest in any_json(), next in any_json()) {
            let text = serde_json::json!({"a": {"first": 1, "rest": rest}, "b": next}).to_string();
            let mut found = None;
            Skim::document(text.as_bytes(), |key, value| match key.is("a") {
                true => value.object(|_, first| first.raw().and_then(|_| first.skip_members())).map(drop),
                false => value.read::<Value>().map(|value| found = Some(value)),
            })?;
            prop_assert_eq!(found, Some(next));
        }

        #[test]
        fn refuses_every_truncation(value in any_json()) {
            let text = serde_json::json!({"a": value}).to_string();
            for end in 0..text.len() {
                prop_assert!(members(&text.as_bytes()[..end]).is_err(), "accepted {end} bytes of {text}");
            }
        }

        #[test]
        fn accepts_whatever_serde_json_accepts(noise in r#"["\\{}\[\]1,: ]{0,12}"#) {
            let text = format!(r#"{{"a":[{noise}]}}"#);
            let accepted = members(text.as_bytes()).is_ok();
            prop_assert!(accepted || serde_json::from_str::<Value>(&text).is_err(), "refused {text}");
        }
    }
}
