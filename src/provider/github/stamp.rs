//! The stamp as a piece of a run's title, which is all that a dispatch can set and read back. No I/O.
//!
//! It reads `kiteline[marker identity fingerprint inputs watches positions commit tag]`. A part that is empty is `-`, or
//! is left out at the end, and long runs of hex digits are packed. Runs store this form, so it never changes.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::provider::stamp::StampKeys;
use crate::provider::{Fields, Stamp};

/// The workflow's input that takes the stamp.
pub(super) const INPUT: &str = "kiteline";
pub(super) const OPENING: &str = "kiteline[";

const KEYS: StampKeys = StampKeys {
    marker: "marker",
    identity: "identity",
    fingerprint: "fingerprint",
    inputs: "inputs",
    watches: "watches",
    positions: "positions",
};
const ORDER: [&str; 8] = ["marker", "identity", "fingerprint", "inputs", "watches", "positions", "commit", "tag"];
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'[').add(b']').add(b',').add(b'~');

/// A stamp, and what else a run does not show of its dispatch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stamped {
    pub stamp: Stamp,
    /// The commit that it was given as an input; `HEAD` if it was given one in a way that does not tell which.
    pub commit: Option<String>,
    /// Whether its ref is a tag.
    pub is_tag: bool,
}

pub(super) fn write(stamped: &Stamped) -> String {
    let mut parts = Fields::new();
    KEYS.write(&stamped.stamp, &mut parts);
    parts.extend(stamped.commit.clone().map(|commit| ("commit".into(), commit)));
    parts.extend(stamped.is_tag.then(|| ("tag".into(), "t".into())));
    let mut words =
        Vec::from(ORDER.map(|key| parts.get(key).filter(|it| !it.is_empty()).map_or("-".into(), |it| pack(it))));
    while words.pop_if(|word| *word == "-").is_some() {}
    format!("{OPENING}{}]", words.join(" "))
}

/// None unless the title has exactly one stamp, and all of it.
pub(super) fn read(title: &str) -> Option<Stamped> {
    let (_, rest) = title.split_once(OPENING).filter(|(_, rest)| !rest.contains(OPENING))?;
    let words = ORDER.into_iter().zip(rest.split_once(']')?.0.split(' ')).filter(|(_, word)| *word != "-");
    let mut parts: Fields = words.map(|(key, word)| Some((key.into(), unpack(word)?))).collect::<Option<_>>()?;
    Some(Stamped { stamp: KEYS.read(&parts)?, commit: parts.remove("commit"), is_tag: parts.contains_key("tag") })
}

fn pack(text: &str) -> String {
    let piece = |piece: &str| match hex::decode(piece) {
        Ok(bytes) if bytes.len() >= 8 && hex::encode(&bytes) == piece => {
            format!("~{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
        }
        _ => utf8_percent_encode(piece, ESCAPED).to_string(),
    };
    text.split(' ').map(|word| word.split('.').map(piece).collect::<Vec<_>>().join(".")).collect::<Vec<_>>().join(",")
}

fn unpack(word: &str) -> Option<String> {
    let piece = |piece: &str| match piece.strip_prefix('~') {
        Some(packed) => BASE64_URL_SAFE_NO_PAD.decode(packed).ok().map(hex::encode),
        None => percent_decode_str(piece).decode_utf8().ok().map(String::from),
    };
    let word_of = |word: &str| Some(word.split('.').map(piece).collect::<Option<Vec<_>>>()?.join("."));
    Some(word.split(',').map(word_of).collect::<Option<Vec<_>>>()?.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Position;

    fn plain() -> Stamped {
        let stamp = Stamp {
            marker: "00".repeat(16),
            identity: "prod/team/web".into(),
            fingerprint: "ff".repeat(16),
            inputs: Some(format!("{}.0123abcd", "00".repeat(16))),
            ..Stamp::default()
        };
        Stamped { stamp, ..Stamped::default() }
    }

    /// Never change this: a run from before the change would be built again.
    #[test]
    fn the_form_is_pinned() {
        assert_eq!(
            write(&plain()),
            "kiteline[~AAAAAAAAAAAAAAAAAAAAAA prod/team/web ~_____________________w ~AAAAAAAAAAAAAAAAAAAAAA.0123abcd]"
        );
    }

    #[test]
    fn every_part_comes_back_out_of_a_title() {
        let stamp = Stamp {
            identity: "odd [name], 100% ~é/team/web.v2".into(),
            inputs: None,
            watches: vec!["0123456789".into(), "abcdef0123".into()],
            positions: [("a1b2".into(), Position { second: 1_800_000_000, number: 7 })].into(),
            ..plain().stamp
        };
        for stamped in [plain(), Stamped { stamp, commit: Some("c0".repeat(20)), is_tag: true }] {
            assert_eq!(read(&format!("Deploy [eu] {} by hand", write(&stamped))), Some(stamped));
        }
    }

    #[test]
    fn a_title_that_is_cut_or_has_two_stamps_has_none() {
        let text = write(&plain());
        assert!((0..text.len()).all(|length| read(&text[..length]).is_none()));
        assert_eq!(read(&format!("{text} {text}")), None);
    }
}
