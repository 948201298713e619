//! The documents of a file that is imported, whatever its format.

use super::table::Table;
use super::{DateField, Input, Kind, Place, Record};
use crate::literal::Documents;
use crate::render::report::counted;
use crate::{Error, Result};
use bson::{DateTime, Document, RawDocumentBuf};
use indicatif::ProgressBar;

pub(crate) type Records<'a> = Box<dyn Iterator<Item = Result<Record>> + 'a>;

/// Which documents are taken, and what is done to them.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    /// How many are passed over first.
    pub skip: u64,
    pub dates: &'a [DateField],
}

impl<'a> Selection<'a> {
    /// `input` is JSON or BSON. `now` is the value of `new Date()`.
    pub fn of_documents(self, input: Input, now: DateTime) -> Result<Records<'a>> {
        if input.kind == Kind::Bson {
            let mut records = input.dumped_records();
            self.pass_over(|| Ok(records.next().transpose()?.is_some()))?;
            return Ok(Box::new(records.map(move |next| match next? {
                record if self.dates.is_empty() => Ok(record),
                // Decoding recurses, and keeps only one of two fields with the same name.
                record => self.encode(record.place, record.validated()?.try_into()?),
            })));
        }
        assert!(input.kind == Kind::Json);
        let mut documents = Documents::new(input.into_bytes(), now);
        self.pass_over(|| documents.pass())?;
        Ok(Box::new(documents.map(move |next| {
            next.and_then(|(at, document)| self.encode(Place::Text(at), document))
        })))
    }

    pub fn of_table(self, table: &'a Table, progress: &ProgressBar) -> Result<Records<'a>> {
        let mut documents = table.documents(progress)?;
        self.pass_over(|| Ok(documents.next().transpose()?.is_some()))?;
        Ok(Box::new(documents.map(move |next| {
            let (at, document) = next?;
            self.encode(Place::Text(at), document.map_err(|error| error.at(at))?)
        })))
    }

    /// `pass` says whether there was a document.
    fn pass_over(self, mut pass: impl FnMut() -> Result<bool>) -> Result<()> {
        (0..self.skip).try_for_each(|passed| match pass()? {
            true => Ok(()),
            false => Err(Error::invalid(format!("it ends after {}", counted(passed, "document")))),
        })
    }

    fn encode(self, place: Place, mut document: Document) -> Result<Record> {
        let converted = self.dates.iter().try_for_each(|field| field.convert(&mut document));
        let encoded = converted.and_then(|()| Ok(RawDocumentBuf::try_from(&document)?));
        Ok(Record { place, document: encoded.map_err(|error| place.locate(error))? })
    }
}
