//! Maven's version ranges, with which Connect names a plugin's version (KIP-891).

use std::cmp::Ordering;

/// Whether `version` is the one that `range` names, or lies in one of its intervals.
/// A malformed range admits nothing.
pub fn admits(range: &str, version: &str) -> bool {
    match range.trim() {
        "" | "latest" => true,
        range if range.starts_with(['[', '(']) => range
            .split_inclusive([']', ')'])
            .any(|interval| interval_admits(interval.trim_start_matches([',', ' ']), version).unwrap_or(false)),
        exact => compare(version, exact) == Some(Ordering::Equal),
    }
}

fn interval_admits(interval: &str, version: &str) -> Option<bool> {
    let bounds = interval.strip_prefix(['[', '('])?.strip_suffix([']', ')'])?;
    let (low, high) = bounds.split_once(',').unwrap_or((bounds, bounds));
    let within = |bound: &str, side: Ordering, inclusive: bool| match bound.trim() {
        "" => Some(true),
        bound => compare(version, bound).map(|order| order == side || inclusive && order.is_eq()),
    };
    Some(
        within(low, Ordering::Greater, interval.starts_with('['))?
            && within(high, Ordering::Less, interval.ends_with(']'))?,
    )
}

fn compare(a: &str, b: &str) -> Option<Ordering> {
    Some(numbers(a)?.cmp(&numbers(b)?))
}

/// Without trailing zeros, since 4.0 and 4 are the same version.
fn numbers(version: &str) -> Option<Vec<u32>> {
    let mut numbers: Vec<u32> = version.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    while numbers.pop_if(|last| *last == 0).is_some() {}
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_follow_maven() {
        for range in ["latest", "4.3.1", "4.3.1.0", "[4.3.1]", "[4.0,5.0)", "(,4.3.1]", "[4.3.1,)", "(,3], [4.3,4.10)"]
        {
            assert!(admits(range, "4.3.1"), "{range}");
        }
        for range in ["4.3", "9.9", "(4.3.1,)", "[4,4.3.1)", "(,3],[5,)", "[4.0", "[x,y]", "newest"] {
            assert!(!admits(range, "4.3.1"), "{range}");
        }
    }
}
