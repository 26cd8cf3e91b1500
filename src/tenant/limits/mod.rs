//! Keeps one org from crowding out another.

pub(super) mod fairness;
pub(super) mod share;
