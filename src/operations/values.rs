//! Options' values, which read the same on a command line and in a request.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tain_mirror::operations::seek::SeekPlace;

/// Such as `90s` or `5m`. A bare number counts seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);
    let with_unit = || Duration::try_from(text.parse::<SignedDuration>().ok()?).ok();
    let duration = text.parse().ok().map(Duration::from_secs).or_else(with_unit);
    duration
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| "expected a time such as 90s or 5m, up to 168h".into())
}

pub fn place(text: &str) -> Result<SeekPlace, String> {
    match (text, text.strip_prefix("group:"), text.parse(), text.parse::<Timestamp>()) {
        ("earliest", ..) => Ok(SeekPlace::Earliest),
        ("latest", ..) => Ok(SeekPlace::Latest),
        (_, Some(group), ..) if !group.is_empty() => Ok(SeekPlace::Group(group.to_owned())),
        (_, _, Ok(offset @ 0..), _) => Ok(SeekPlace::Offset(offset)),
        (.., Ok(time)) => Ok(SeekPlace::Time(time.as_millisecond())),
        _ => Err("expected an offset, a time such as 2026-03-01T00:00:00Z, group:NAME, earliest or latest".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_never_guessed_at() {
        assert_eq!(place("17"), Ok(SeekPlace::Offset(17)));
        assert_eq!(place("group:a:b"), Ok(SeekPlace::Group("a:b".to_owned())));
        assert_eq!(place("1970-01-01T01:00:02+01:00"), Ok(SeekPlace::Time(2000)));
        for unclear in ["", "-1", "group:", "2026-03-01T00:00:00", "99999999999999999999"] {
            assert!(place(unclear).is_err(), "{unclear}");
        }
    }

    #[test]
    fn a_duration_has_a_unit_or_counts_seconds() {
        let seconds = |text| duration(text).ok().map(|duration| duration.as_secs());
        assert_eq!(["0", "90", "90s", "2m", "1h 1s"].map(seconds), [0, 90, 90, 120, 3601].map(Some));
        assert_eq!(["", "-5s", "soon", "18446744073709551615"].map(seconds), [None; 4]);
    }
}
