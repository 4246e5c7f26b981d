//! A length of time as an option's value.

use std::time::Duration;

use jiff::SignedDuration;

/// Such as `90s` or `5m`. A bare number counts seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);
    let with_unit = || Duration::try_from(text.parse::<SignedDuration>().ok()?).ok();
    let duration = text.parse().ok().map(Duration::from_secs).or_else(with_unit);
    duration
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| "expected a time such as 90s or 5m, up to 168h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_unit_or_counts_seconds() {
        let seconds = |text| duration(text).ok().map(|duration| duration.as_secs());
        assert_eq!(["0", "90", "90s", "2m", "1h 1s"].map(seconds), [0, 90, 90, 120, 3601].map(Some));
        assert_eq!(["", "-5s", "soon", "18446744073709551615"].map(seconds), [None; 4]);
    }
}
