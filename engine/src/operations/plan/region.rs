//! Regions: sets of an index's keys that are given field by field.

use super::field::Allowed;
use super::field_keys::FieldKeys;
use smallvec::SmallVec;

/// The keys in which each listed field, by its place in the index, has an allowed value.
#[derive(Clone, Default)]
pub(super) struct Region(SmallVec<[(usize, Allowed); 2]>);

/// Regions such that every document that meets some demand has a key in one of them.
#[derive(Clone, Default)]
pub(super) struct Regions {
    pub list: SmallVec<[Region; 1]>,
    /// Every document that has such a key meets the demand.
    pub is_exact: bool,
    /// They may hold most values of the first field, as those of a negation do.
    pub is_wide: bool,
    /// At least their size in memory.
    pub bytes: usize,
}

impl Region {
    /// The values of a field, unless it may have any.
    #[inline]
    pub fn keys(&self, field: usize) -> Option<&FieldKeys> {
        self.allowed(field)?.keys.as_ref()
    }

    #[inline]
    pub fn take_keys(&mut self, field: usize) -> Option<FieldKeys> {
        self.0.iter_mut().find(|(own, _)| *own == field)?.1.keys.take()
    }

    /// The fields that may not have any value, in order.
    #[inline]
    pub fn bounded(&self) -> impl Iterator<Item = (usize, &FieldKeys)> {
        self.0.iter().filter_map(|(field, allowed)| Some((*field, allowed.keys.as_ref()?)))
    }

    /// Whether a sparse index has its keys too.
    pub fn has_a_present_field(&self) -> bool {
        self.0.iter().any(|(_, allowed)| allowed.is_present)
    }

    fn allowed(&self, field: usize) -> Option<&Allowed> {
        self.0.iter().find(|(own, _)| *own == field).map(|(_, allowed)| allowed)
    }

    /// Narrows it to the keys that are in `other` too. False if there are none.
    #[inline]
    pub fn intersect(&mut self, other: Self) -> bool {
        for (field, more) in other.0 {
            let at = self.0.iter().take_while(|(own, _)| *own < field).count();
            let Some((_, own)) = self.0.get_mut(at).filter(|(own, _)| *own == field) else {
                self.0.insert(at, (field, more));
                continue;
            };
            own.is_present |= more.is_present;
            match (&mut own.keys, more.keys) {
                (Some(own), Some(more)) => own.intersect(more),
                (own @ None, more) => *own = more,
                (Some(_), None) => {}
            }
            if own.keys.as_ref().is_some_and(|keys| keys.ranges.is_empty()) {
                return false;
            }
        }
        true
    }

    /// Where both speak of fields that `may_share_an_array`, each may mean another element, and so
    /// another key. Only the narrower one then keeps those fields. True if that dropped any.
    pub fn drop_rivals(
        &mut self,
        other: &mut Self,
        may_share_an_array: impl Fn(usize, usize) -> bool,
    ) -> bool {
        let width = |region: &Self, field| {
            let kin = region.0.iter().filter(|(own, _)| may_share_an_array(*own, field));
            let width = kin.map(|(own, allowed)| match &allowed.keys {
                Some(keys) => (*own, !keys.are_points, keys.ranges.len()),
                None => (usize::MAX, true, 0),
            });
            width.min()
        };
        let losers = |region: &Self, loses: fn(&_, &_) -> bool| -> SmallVec<[usize; 4]> {
            let rivals = |field| width(self, field).zip(width(other, field));
            let fields = region.0.iter().map(|(field, _)| *field);
            fields.filter(|field| rivals(*field).is_some_and(|(a, b)| loses(&a, &b))).collect()
        };
        let (own, others) = (losers(self, PartialOrd::gt), losers(other, PartialOrd::le));
        self.0.retain(|(field, _)| !own.contains(field));
        other.0.retain(|(field, _)| !others.contains(field));
        !(own.is_empty() && others.is_empty())
    }
}

impl Regions {
    /// Every key, for a demand that the index knows nothing of.
    pub fn everything() -> Self {
        Self { list: SmallVec::from_buf([Region::default()]), ..Self::default() }
    }

    #[inline]
    pub fn of_field(field: usize, allowed: Allowed, is_exact: bool) -> Self {
        let bytes = match &allowed.keys {
            Some(keys) if keys.ranges.is_empty() => return Self { is_exact, ..Self::default() },
            Some(keys) => keys.bytes(),
            None if allowed.is_present => 0,
            None => return Self::everything(),
        };
        let is_exact = is_exact && allowed.keys.is_some();
        let mut region = Region::default();
        region.0.push((field, allowed));
        let list = SmallVec::from_buf([region]);
        Self { list, is_exact, is_wide: false, bytes: bytes + size_of::<Region>() }
    }

    #[inline]
    pub fn is_everything(&self) -> bool {
        matches!(&self.list[..], [only] if only.0.is_empty())
    }

    /// Whether each bounds the first field, so that a scan of them need not pass the whole index.
    #[inline]
    pub fn bound_the_first_field(&self) -> bool {
        self.list.iter().all(|region| region.keys(0).is_some())
    }

    /// The regions of a demand that any of several others meets.
    pub fn union(all: impl IntoIterator<Item = Self>) -> Self {
        let mut union = Self { is_exact: true, ..Self::default() };
        for one in all {
            if one.is_everything() {
                return Self::everything();
            }
            union.list.extend(one.list);
            union.is_exact &= one.is_exact;
            union.is_wide |= one.is_wide;
            union.bytes += one.bytes;
        }
        if union.share_their_only_field() { union.enclosed() } else { union }
    }

    /// At most one region, which holds them all.
    pub fn enclosed(self) -> Self {
        let is_exact = self.is_exact && (self.list.len() < 2 || self.share_their_only_field());
        let mut list = self.list;
        if let [first, _, ..] = &list[..] {
            let fields: SmallVec<[usize; 4]> = first.0.iter().map(|(field, _)| *field).collect();
            let enclose = |field| {
                let is_present =
                    list.iter().all(|one| one.allowed(field).is_some_and(|it| it.is_present));
                let all: Option<Vec<_>> = list.iter_mut().map(|one| one.take_keys(field)).collect();
                let keys = all.map(|all| {
                    let are_points = all.iter().all(|keys| keys.are_points);
                    let ranges = all.into_iter().flat_map(|keys| keys.ranges);
                    FieldKeys::union(ranges.collect(), are_points)
                });
                (is_present || keys.is_some()).then_some((field, Allowed { keys, is_present }))
            };
            list = SmallVec::from_buf([Region(fields.into_iter().filter_map(enclose).collect())]);
        }
        Self { list, is_exact, ..self }
    }

    fn share_their_only_field(&self) -> bool {
        let only = |region: &Region| match region.0[..] {
            [(field, _)] => Some(field),
            _ => None,
        };
        self.list.windows(2).all(|two| only(&two[0]).is_some_and(|it| Some(it) == only(&two[1])))
    }
}
