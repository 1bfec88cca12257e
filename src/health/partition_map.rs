//! A value for each partition of a row or a stream. Most have few, for which a hash map is mostly empty room.

use crate::model::PartitionId;

/// The entries are in id order.
#[derive(Default)]
pub struct PartitionMap<T>(Box<[(PartitionId, T)]>);

impl<T: Default> PartitionMap<T> {
    /// Leaves it with an entry for each of `ids` and no other.
    pub fn align<'a>(&mut self, ids: impl Iterator<Item = &'a PartitionId> + Clone) {
        if ids.clone().eq(self.0.iter().map(|(id, _)| id)) {
            return;
        }
        let entry = |id: &PartitionId| {
            (id.clone(), self.get_mut(id).map(std::mem::take).unwrap_or_default())
        };
        self.0 = ids.map(entry).collect();
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
    }

    pub fn get(&self, id: &PartitionId) -> Option<&T> {
        Some(&self.0[self.index(id)?].1)
    }

    pub fn get_mut(&mut self, id: &PartitionId) -> Option<&mut T> {
        Some(&mut self.0[self.index(id)?].1)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    fn index(&self, id: &PartitionId) -> Option<usize> {
        id.index_in(&self.0, |(id, _)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lasts_as_long_as_its_partition() {
        let [two, nine, ten] = [2, 9, 10].map(PartitionId::new);
        let mut map = PartitionMap::<u8>::default();
        map.align([&two, &ten].into_iter());
        map.values_mut().for_each(|value| *value = 7);
        map.align([&ten, &nine].into_iter());
        assert_eq!([&two, &nine, &ten].map(|id| map.get(id)), [None, Some(&0), Some(&7)]);
    }
}
