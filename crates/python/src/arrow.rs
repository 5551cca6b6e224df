//! Frames in and out, by the Arrow C stream interface.

use std::ffi::CStr;

use chrono_tz::TZ_VARIANTS;
use marketkit_core::chrono::{DateTime, Offset};
use marketkit_core::prelude::*;
use polars_arrow::array::{Array, PrimitiveArray, StructArray, new_empty_array};
use polars_arrow::ffi::{ArrowArrayStream, ArrowArrayStreamReader, export_iterator};
use polars_arrow::temporal_conversions::{parse_offset, timeunit_scale};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const STREAM: &CStr = c"arrow_array_stream";

/// A Python object's rows, still unread.
pub(crate) struct Stream(Box<ArrowArrayStream>);

#[allow(unsafe_code, reason = "the interface is a C struct of pointers")]
impl Stream {
    pub fn take(object: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = object.call_method0("__arrow_c_stream__")?;
        let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM))?;
        // SAFETY: a capsule of this name holds such a struct, which its consumer is to move out.
        let stream = unsafe { stream.cast().replace(ArrowArrayStream::empty()) };
        Ok(Self(Box::new(stream)))
    }

    /// The columns share the producer's memory, where Polars has their layout.
    pub fn read(self) -> Result<DataFrame> {
        // SAFETY: the producer vouches for the stream, and for each array of it.
        let mut reader = unsafe { ArrowArrayStreamReader::try_new(self.0) }?;
        let ArrowDataType::Struct(fields) = reader.field().dtype().clone() else {
            return Err(Error::usage("it is one column, and not a table").fix("give a frame"));
        };
        if let Some(field) = fields.iter().find(|own| has_wide_decimals(own.dtype())) {
            return Err(unreadable(field, "its decimals have 256 bits"));
        }
        let mut chunks = vec![Vec::new(); fields.len()];
        while let Some(batch) = unsafe { reader.next() } {
            marketkit_core::Cancellation::current().check()?;
            let batch = batch?;
            let batch = batch.as_any().downcast_ref::<StructArray>();
            let arrays = batch.into_iter().flat_map(StructArray::values);
            (chunks.iter_mut().zip(arrays)).for_each(|(own, array)| own.push(array.clone()));
        }
        let mut columns: Vec<Column> = Vec::new();
        for (field, chunks) in fields.iter().zip(chunks) {
            let name = words::quoted(&field.name);
            if columns.iter().any(|own| *own.name() == field.name) {
                return Err(Error::usage(format!("two columns are called {name}"))
                    .fix("rename or drop one"));
            }
            columns.push(column(field, chunks).map_err(|error| unreadable(field, &error.cause))?);
        }
        Ok(DataFrame::new_infer_height(columns)?)
    }
}

fn unreadable(field: &ArrowField, cause: &str) -> Error {
    let name = words::quoted(&field.name);
    Error::usage(format!("the column {name} cannot be read: {cause}"))
        .fix("make it text or floats, or drop it")
}

/// Polars panics on those.
fn has_wide_decimals(dtype: &ArrowDataType) -> bool {
    match dtype {
        ArrowDataType::Decimal256(..) => true,
        ArrowDataType::Struct(fields) => fields.iter().any(|own| has_wide_decimals(own.dtype())),
        other => other.inner_dtype().is_some_and(has_wide_decimals),
    }
}

fn column(field: &ArrowField, mut chunks: Vec<Box<dyn Array>>) -> Result<Column> {
    if chunks.is_empty() {
        chunks.push(new_empty_array(field.dtype().clone()));
    }
    // Polars has no zone for an offset such as +05:30.
    if let ArrowDataType::Timestamp(unit, Some(offset)) = field.dtype()
        && TimeZone::opt_try_new(Some(offset.clone())).is_err()
    {
        let times = chunks.iter().filter_map(|own| own.as_any().downcast_ref());
        let times: Vec<&PrimitiveArray<i64>> = times.collect();
        let dtype = ArrowDataType::Timestamp(*unit, Some(zone_with(offset, *unit, &times)?.into()));
        let renamed = |own: &&PrimitiveArray<i64>| (*own).clone().to(dtype.clone()).boxed();
        chunks = times.iter().map(renamed).collect();
    }
    Ok(Series::try_from((field.name.clone(), chunks))?.into_column())
}

/// A zone that has this `offset` at all of `times`.
fn zone_with(
    offset: &str,
    unit: ArrowTimeUnit,
    times: &[&PrimitiveArray<i64>],
) -> Result<&'static str> {
    let offset = parse_offset(offset)?;
    let a_second = timeunit_scale(unit, ArrowTimeUnit::Second) as i64;
    let fits = |zone: &&Tz| {
        let mut times = times.iter().flat_map(|own| own.non_null_values_iter());
        times.all(|time| {
            DateTime::from_timestamp(time.div_euclid(a_second), 0)
                .is_some_and(|time| time.with_timezone(*zone).offset().fix() == offset)
        })
    };
    let zone = TZ_VARIANTS.iter().find(fits).map(|zone| zone.name());
    zone.ok_or_else(|| {
        Error::usage(format!(
            "no time zone has the offset {offset} at those times"
        ))
    })
}

/// Rows on their way to Python.
#[pyclass(frozen)]
pub(crate) struct Table {
    rows: DataFrame,
    level: CompatLevel,
}

impl Table {
    pub fn new(mut rows: DataFrame) -> Self {
        rows.align_chunks_par();
        Self {
            rows,
            level: CompatLevel::newest(),
        }
    }
}

#[pymethods]
impl Table {
    /// The same with text in the older layout, the only one that all of PyArrow takes.
    fn without_views(&self) -> Self {
        Self {
            rows: self.rows.clone(),
            level: CompatLevel::oldest(),
        }
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer keep its own types.
        drop(requested_schema);
        let stream = py.detach(|| {
            let fields = self.rows.schema().to_arrow(self.level).into_iter_values();
            let dtype = ArrowDataType::Struct(fields.collect());
            let batches = self.rows.iter_chunks(self.level, true).map(|batch| {
                Ok(
                    StructArray::try_new(dtype.clone(), batch.len(), batch.into_arrays(), None)?
                        .boxed(),
                )
            });
            let batches = Vec::from_iter(batches).into_iter();
            export_iterator(Box::new(batches), ArrowField::new("".into(), dtype, false))
        });
        PyCapsule::new_with_value(py, stream, STREAM)
    }
}
