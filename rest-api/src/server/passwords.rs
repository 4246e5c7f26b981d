//! Who may call the API: basic authentication.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::memcmp;
use openssl::sha::sha256;

/// The users of basic authentication. With none, no one is admitted.
#[derive(Default)]
pub struct Passwords {
    /// Digests have one length, so comparing them takes the same time for every guess.
    digests: BTreeMap<String, [u8; 32]>,
}

impl FromIterator<(String, String)> for Passwords {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(users: I) -> Self {
        Self { digests: users.into_iter().map(|(user, password)| (user, sha256(password.as_bytes()))).collect() }
    }
}

impl Passwords {
    /// Gives the user, if the password is right.
    pub(super) fn admit(&self, headers: &HeaderMap) -> Option<String> {
        let (user, password) = basic_credentials(headers)?;
        let given = sha256(password.as_bytes());
        self.digests.get(&user).is_some_and(|known| memcmp::eq(known, &given)).then_some(user)
    }
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| (user.to_owned(), password.to_owned()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header(scheme: &str, credentials: &str) -> HeaderMap {
        HeaderMap::from_iter([(AUTHORIZATION, format!("{scheme} {}", STANDARD.encode(credentials)).parse().unwrap())])
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_exact_password_admits(user in "[^:]{1,8}", password in ".{0,12}", extra in ".{1,3}") {
            let passwords = Passwords::from_iter([(user.clone(), password.clone())]);
            let right = format!("{user}:{password}");
            prop_assert_eq!(passwords.admit(&header("basic", &right)), Some(user));
            prop_assert_eq!(passwords.admit(&header("Bearer", &right)), None);
            prop_assert_eq!(passwords.admit(&header("Basic", &(right.clone() + &extra))), None);
            prop_assert_eq!(passwords.admit(&HeaderMap::new()), None);
            prop_assert_eq!(Passwords::default().admit(&header("Basic", &right)), None);
        }
    }
}
