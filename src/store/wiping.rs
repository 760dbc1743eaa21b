//! Wipes what SQLite leaves of deleted rows, in place and so on a full disk too.
//!
//! `secure_delete` zeroes a row where it lies. But a row that was once moved to another page has left a copy in the unused
//! middle of its old one, which SQLite itself removes only by writing the whole file afresh.

use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::time::Instant;

use anyhow::{Result, ensure};
use libsqlite3_sys::{
    SQLITE_FCNTL_FILE_POINTER, SQLITE_IOERR_SHORT_READ, SQLITE_OK, sqlite3, sqlite3_file, sqlite3_file_control,
};
use sqlx::{Connection, SqliteConnection};

use super::Store;
use super::backend::file_url;

/// Other writers wait while this many pages are gone through.
const PAGES_AT_ONCE: i64 = 2048;
const TRIES: usize = 50;
/// The first byte of an index's leaf and of a table's. Pages of other kinds begin with a lower one, or with a page's number.
const LEAVES: [u8; 2] = [10, 13];
const MOST_PAGES: i64 = (LEAVES[0] as i64) << 24;

impl Store {
    /// It returns false if other programs kept the file too busy. PostgreSQL's files are left to its own vacuum.
    pub async fn wipe(&self) -> Result<bool> {
        if self.is_shared() {
            return Ok(true);
        }
        let mut db = SqliteConnection::connect(&file_url(&self.home.store())?).await?;
        let wiped = self.wipe_through(&mut db).await;
        db.close().await?;
        Ok(wiped? && self.empty_log(1000).await?)
    }

    async fn wipe_through(&self, db: &mut SqliteConnection) -> Result<bool> {
        let measure = sqlx::query_as("SELECT page_size, page_count FROM pragma_page_size, pragma_page_count");
        let (size, count): (i64, i64) = measure.fetch_one(&mut *db).await?;
        ensure!(count < MOST_PAGES, "the store is too large to be wiped in place");
        // The first page holds only the schema.
        for first in (1..count).step_by(PAGES_AT_ONCE as usize) {
            if !self.lock_with_empty_log(db).await? {
                return Ok(false);
            }
            let locked_at = Instant::now();
            if zero_gaps(db.lock_handle().await?.as_raw_handle(), size, first..count.min(first + PAGES_AT_ONCE))? {
                // A write makes other connections drop the pages that they have cached, which they might write back.
                sqlx::raw_sql("PRAGMA user_version = 0").execute(&mut *db).await?;
            }
            sqlx::raw_sql("COMMIT").execute(&mut *db).await?;
            // Writers that wait only poll for the lock, and would never find it free without a rest.
            tokio::time::sleep(locked_at.elapsed()).await;
        }
        Ok(true)
    }

    /// While the write lock is held and the log is empty, the file has every page's latest form and nobody writes to it.
    async fn lock_with_empty_log(&self, db: &mut SqliteConnection) -> Result<bool> {
        for _ in 0..TRIES {
            self.empty_log(100).await?;
            sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut *db).await?;
            if self.has_empty_log() {
                return Ok(true);
            }
            sqlx::raw_sql("ROLLBACK").execute(&mut *db).await?;
        }
        Ok(false)
    }
}

/// Where a leaf has no content: after its header and its cells' offsets, and before the cells.
/// See <https://www.sqlite.org/fileformat2.html#b_tree_pages>.
fn gap(page: &[u8]) -> Option<Range<usize>> {
    let number = |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
    let start = 8 + 2 * number(3);
    if !LEAVES.contains(&page[0]) || start > page.len() {
        return None;
    }
    // A damaged header may claim that the cells begin later than they do, and they could still be rescued.
    Some(start..(8..start).step_by(2).map(number).fold(number(5), usize::min))
}

/// Returns whether any of the pages held something. It goes through SQLite's own handle, because closing another one
/// would drop this process's locks on the file.
fn zero_gaps(db: NonNull<sqlite3>, size: i64, pages: Range<i64>) -> Result<bool> {
    let mut file: *mut sqlite3_file = null_mut();
    // SAFETY: the connection is open and locked for this thread, and this operation fills in a pointer to its file.
    let methods = unsafe {
        sqlite3_file_control(db.as_ptr(), c"main".as_ptr(), SQLITE_FCNTL_FILE_POINTER, (&raw mut file).cast());
        file.as_ref().and_then(|file| file.pMethods.as_ref())
    };
    let Some((read, write)) = methods.and_then(|methods| methods.xRead.zip(methods.xWrite)) else {
        anyhow::bail!("SQLite gives no access to the store's file");
    };
    let (mut page, mut has_wiped) = (vec![0_u8; size as usize], false);
    for start in pages.map(|page| page * size) {
        // SAFETY: the file is open, and the buffer has that size.
        let status = unsafe { read(file, page.as_mut_ptr().cast(), size as i32, start) };
        ensure!([SQLITE_OK, SQLITE_IOERR_SHORT_READ].contains(&status), "cannot read the store's file ({status})");
        let Some(gap) = gap(&page) else { continue };
        let Some(unused) = page.get_mut(gap.clone()).filter(|bytes| bytes.iter().any(|&byte| byte != 0)) else {
            continue;
        };
        unused.fill(0);
        // SAFETY: the file is open, and the slice has that length.
        let status = unsafe { write(file, unused.as_ptr().cast(), unused.len() as i32, start + gap.start as i64) };
        ensure!(status == SQLITE_OK, "cannot overwrite the store's file ({status})");
        has_wiped = true;
    }
    Ok(has_wiped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_never_reaches_into_a_cell_whatever_the_header_says() {
        let page =
            |kind, cells, first| [[kind, 0, 0, 0, cells, 0, first, 0, 0, 50, 0, 40].as_slice(), &[1; 52]].concat();
        assert_eq!(gap(&page(13, 2, 30)), Some(12..30));
        assert_eq!(gap(&page(13, 2, 60)), Some(12..40));
        assert_eq!([gap(&page(13, 200, 40)), gap(&page(5, 2, 40))], [None, None]);
    }
}
