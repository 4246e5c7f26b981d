//! Finds an AWS region in a broker's name.

const AREAS: [&str; 11] = ["af", "ap", "ca", "cn", "eu", "eusc", "il", "me", "mx", "sa", "us"];
const BEARINGS: [&str; 5] = ["central", "east", "north", "south", "west"];

/// It goes by a region's shape, so that a new one needs no new release. MSK's names have it last.
pub(super) fn in_host(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase();
    let is_region = |words: &&[&str]| match words {
        [area, .., bearing, number] => {
            AREAS.contains(area) && BEARINGS.iter().any(|it| bearing.starts_with(it)) && number.parse::<u8>().is_ok()
        }
        _ => false,
    };
    host.rsplit('.').find_map(|label| {
        let words = Vec::from_iter(label.split('-'));
        words.windows(3).chain(words.windows(4)).find(is_region).map(|words| words.join("-"))
    })
}

pub(super) fn is_amazons(host: &str) -> bool {
    host.contains(".amazonaws.") || host.ends_with(".aws")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_is_found_wherever_it_stands() {
        let cases = [
            ("b-1.us-east-1.abc.c4.kafka.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("boot-x.c1.kafka-serverless.ap-southeast-7.amazonaws.com", Some("ap-southeast-7")),
            ("b-2.x.kafka.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("msk-US-East-2-b1.example.com", Some("us-east-2")),
            ("kafka-west-1.example.com", None),
            ("127.0.0.1", None),
        ];
        for (host, region) in cases {
            assert_eq!(in_host(host).as_deref(), region, "{host}");
        }
    }
}
