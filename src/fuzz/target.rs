//! One parser to fuzz, with its seeds.

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub fn owned<Seed: AsRef<[u8]>>(seeds: impl IntoIterator<Item = Seed>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| seed.as_ref().to_vec()).collect()
}
