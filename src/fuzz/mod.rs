//! Weir's own parsers, as functions of any bytes. Each panics if its parser misbehaves.
//!
//! `scripts/fuzz` runs them under libFuzzer, and the tests on seeded mutations.

// A panic is how a target reports.
#![allow(clippy::unwrap_used)]

mod files;
mod records;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 8] = [
    files::TIMES,
    files::PROPERTIES,
    files::JOURNAL,
    files::EXPORT,
    records::HEADERS,
    records::KPL,
    records::FRAMING,
    records::FILTERS,
];

fn owned<Seed: AsRef<[u8]>>(seeds: impl IntoIterator<Item = Seed>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| seed.as_ref().to_vec()).collect()
}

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
                let graft = match chance.bool() {
                    true => vec![chance.u8(..)],
                    false => donor[from..].iter().take(chance.usize(..12)).copied().collect(),
                };
                let rest = &seed[seed.len().min(cut + chance.usize(..4))..];
                (target.run)(&[&seed[..cut], &graft, rest].concat());
            }
        }
    }
}
