//! Weir's own parsers, as functions of any bytes. Each panics if its parser misbehaves.
//!
//! `scripts/fuzz` runs them under libFuzzer, and the tests on seeded mutations.

// A panic is how a target reports.
#![allow(clippy::unwrap_used)]

mod files;
mod records;
mod target;

pub use self::target::Target;

pub const TARGETS: [Target; 10] = [
    files::TIMES,
    files::PROPERTIES,
    files::JOURNAL,
    files::EXPORT,
    records::HEADERS,
    records::ASSIGNMENT,
    records::OFFSETS,
    records::KPL,
    records::FRAMING,
    records::FILTERS,
];

#[cfg(test)]
mod tests {
    use super::*;

    const MUTANTS: usize = 2000;

    #[test]
    fn every_parser_survives_mutations_of_its_seeds() {
        let mut chance = fastrand::Rng::with_seed(1);
        for target in TARGETS {
            let seeds = (target.seeds)();
            seeds.iter().for_each(|seed| (target.run)(seed));
            for _ in 0..MUTANTS {
                let [seed, donor] = [(); 2].map(|()| chance.choice(&seeds).unwrap());
                let (cut, from) = (chance.usize(..=seed.len()), chance.usize(..=donor.len()));
                let graft = if chance.bool() {
                    vec![chance.u8(..)]
                } else {
                    donor[from..].iter().take(chance.usize(..12)).copied().collect()
                };
                let rest = &seed[seed.len().min(cut + chance.usize(..4))..];
                (target.run)(&[&seed[..cut], &graft, rest].concat());
            }
        }
    }
}
