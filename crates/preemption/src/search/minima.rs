//! Numbers in a row, under a tree of their minima.

use smallvec::SmallVec;

/// A wide tree is shallow, and each row of it is read at once.
pub(super) const FAN: usize = 16;

pub(super) type Row = [u64; FAN];

/// Level 0 has the numbers, each level above a cell for each row below, and the last has one row.
/// Cells past the end hold `u64::MAX`.
#[derive(Clone, Debug, Default)]
pub(super) struct Minima(SmallVec<[Vec<Row>; 4]>);

impl Minima {
    /// It takes at least one row, and has at least two levels.
    pub fn new(rows: Vec<Row>) -> Self {
        let row = |below: &[Row]| std::array::from_fn(|at| below.get(at).map_or(u64::MAX, least));
        let mut levels = SmallVec::<[Vec<Row>; 4]>::from_iter([rows]);
        while let Some(rows) = levels.last().filter(|rows| rows.len() > 1 || levels.len() == 1) {
            levels.push(rows.chunks(FAN).map(row).collect());
        }
        Self(levels)
    }

    pub fn level(&self, level: usize) -> &[Row] {
        self.0.get(level).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, position: usize) -> u64 {
        self.0[0][position / FAN][position % FAN]
    }

    pub fn least(&self) -> u64 {
        least(&self.0[self.0.len() - 1][0])
    }

    /// The position of the first of the least numbers, and that number.
    pub fn first_least(&self) -> (usize, u64) {
        let least = self.least();
        let descend = |row: usize, rows: &Vec<Row>| FAN * row + position_of(&rows[row], least);
        (self.0.iter().rev().fold(0, descend), least)
    }

    pub fn set(&mut self, mut position: usize, mut value: u64) {
        for rows in &mut self.0 {
            let row = &mut rows[position / FAN];
            if std::mem::replace(&mut row[position % FAN], value) == value {
                break;
            }
            (position, value) = (position / FAN, least(row));
        }
    }

    /// Sets a number, unless it is lower already.
    pub fn lower(&mut self, mut position: usize, value: u64) {
        for rows in &mut self.0 {
            let cell = &mut rows[position / FAN][position % FAN];
            if *cell <= value {
                break;
            }
            (*cell, position) = (value, position / FAN);
        }
    }
}

pub(super) fn least(row: &Row) -> u64 {
    row.iter().copied().fold(u64::MAX, u64::min)
}

pub(super) fn position_of(row: &Row, value: u64) -> usize {
    row.iter().position(|&cell| cell == value).expect("a row holds its least")
}

/// Cell by cell.
pub(super) fn greatest<'a>(rows: impl Iterator<Item = &'a Row>) -> Row {
    rows.fold([0; FAN], |greatest, row| std::array::from_fn(|at| greatest[at].max(row[at])))
}
