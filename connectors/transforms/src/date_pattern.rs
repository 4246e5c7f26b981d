//! Java's `SimpleDateFormat` patterns, in UTC and with US English names and weeks.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

const LETTERS: &str = "GyYMLwWDdFEuaHkKhmsSzZX";

pub(crate) struct DatePattern(Vec<Piece>);

enum Piece {
    Text(char),
    Field { letter: char, width: usize },
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let (mut pieces, mut quoted) = (Vec::new(), false);
        let mut rest = pattern.chars().peekable();
        while let Some(next) = rest.next() {
            match next {
                '\'' if rest.next_if_eq(&'\'').is_some() => pieces.push(Piece::Text('\'')),
                '\'' => quoted = !quoted,
                text if quoted || !text.is_ascii_alphabetic() => pieces.push(Piece::Text(text)),
                letter if LETTERS.contains(letter) => {
                    let width = 1 + std::iter::from_fn(|| rest.next_if_eq(&letter)).count();
                    pieces.push(Piece::Field { letter, width });
                }
                _ => return Err(format!("letters other than {LETTERS} must stand in single quotes")),
            }
        }
        if quoted { Err("a single quote is never closed".to_owned()) } else { Ok(Self(pieces)) }
    }

    /// `None` for a time that the calendar does not reach.
    pub fn format(&self, epoch_millis: i64) -> Option<String> {
        let time = Offset::UTC.to_datetime(Timestamp::from_millisecond(epoch_millis).ok()?);
        let piece = |piece: &Piece| match *piece {
            Piece::Text(text) => Some(text.to_string()),
            Piece::Field { letter, width } => word(time, letter, width).or_else(|| digits(time, letter, width)),
        };
        self.0.iter().map(piece).collect()
    }
}

fn word(time: DateTime, letter: char, width: usize) -> Option<String> {
    let format = match (letter, width) {
        ('G', _) => "AD",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4..) => "%B",
        ('E', ..4) => "%a",
        ('E', _) => "%A",
        ('a', _) => "%p",
        ('z', ..4) => "UTC",
        ('z', _) => "Coordinated Universal Time",
        ('Z', _) => "+0000",
        ('X', _) => "Z",
        _ => return None,
    };
    Some(time.strftime(format).to_string())
}

fn digits(time: DateTime, letter: char, width: usize) -> Option<String> {
    // Weeks start on Sunday, and belong to the year of their Saturday.
    let weekday = |time: DateTime| i16::from(time.weekday().to_sunday_zero_offset());
    let saturday = || time.checked_add((6 - weekday(time)).days()).ok();
    let (day, hour) = (i16::from(time.day()), i16::from(time.hour()));
    let number = match letter {
        'y' => time.year(),
        'Y' => saturday()?.year(),
        'M' | 'L' => time.month().into(),
        'w' => (saturday()?.day_of_year() - 1) / 7 + 1,
        'W' => (day - 1 + weekday(time.first_of_month())) / 7 + 1,
        'D' => time.day_of_year(),
        'd' => day,
        'F' => (day - 1) / 7 + 1,
        'u' => time.weekday().to_monday_one_offset().into(),
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'm' => time.minute().into(),
        's' => time.second().into(),
        _ => time.millisecond(),
    };
    let digits = if matches!((letter, width), ('y' | 'Y', 2)) { number % 100 } else { number }.to_string();
    Some("0".repeat(width.saturating_sub(digits.len())) + &digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_letter_gives_what_java_gives() {
        let pattern = DatePattern::new("G yyyy yy YYYY MM MMM MMMM w W D d F EEE u a H k K h mm ss SSS z Z X 'T''s'");
        assert_eq!(
            pattern.unwrap().format(1_735_516_867_089).unwrap(),
            "AD 2024 24 2025 12 Dec December 1 5 365 30 5 Mon 1 AM 0 24 0 12 01 07 089 UTC +0000 Z T's"
        );
    }

    #[test]
    fn bad_patterns_and_times_are_refused() {
        assert!(DatePattern::new("yyyyTHH").is_err() && DatePattern::new("yyyy'T").is_err());
        assert_eq!(DatePattern::new("y").unwrap().format(i64::MAX), None);
    }
}
