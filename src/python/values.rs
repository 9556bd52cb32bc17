//! Between the tape and Python objects.

use base64::Engine;
use bumpalo::Bump;
use foldhash::HashMap;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use crate::json::{Entry, Kind, MAX_DEPTH, Mark, Node, repr};

/// Keys made of data could be endless.
const MAX_CACHED_KEYS: usize = 10_000;

/// Python strings for the keys seen so far: made and hashed once, not for every record.
#[derive(Default)]
pub struct Keys(HashMap<Box<str>, Py<PyString>>);

impl Keys {
    /// The value as `json.loads` would give it.
    pub fn convert<'py>(&mut self, py: Python<'py>, node: Node) -> PyResult<Bound<'py, PyAny>> {
        Ok(match node.kind() {
            _ if node.is_stored_as_null() => py.None().into_bound(py),
            Kind::String => PyString::new(py, node.text()).into_any(),
            Kind::Int => PyInt::new(py, node.as_int()).into_any(),
            Kind::Float => PyFloat::new(py, node.as_float()).into_any(),
            Kind::Bool => PyBool::new(py, node.as_bool()).to_owned().into_any(),
            Kind::BigInt => py.get_type::<PyInt>().call1((node.text(),))?,
            Kind::Array => {
                let list = PyList::empty(py);
                node.children().try_for_each(|item| list.append(self.convert(py, item)?))?;
                list.into_any()
            }
            Kind::Null | Kind::Object => {
                let dict = PyDict::new(py);
                for member in node.children() {
                    let value = self.convert(py, member)?;
                    if let Some(key) = self.0.get(member.key()) {
                        dict.set_item(key, value)?;
                    } else if self.0.len() < MAX_CACHED_KEYS {
                        let key = PyString::intern(py, member.key());
                        dict.set_item(&key, value)?;
                        self.0.insert(member.key().into(), key.unbind());
                    } else {
                        dict.set_item(member.key(), value)?;
                    }
                }
                dict.into_any()
            }
        })
    }
}

/// Puts Python values on a tape. Dates, times and decimals become the text that their columns read.
pub struct TapeWriter<'a> {
    pub tape: Vec<Entry<'a>>,
    arena: &'a Bump,
}

impl<'a> TapeWriter<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self { tape: Vec::with_capacity(20), arena }
    }

    pub fn read(&mut self, value: &Bound<PyAny>) -> PyResult<Node<'_>> {
        self.tape.clear();
        self.push("", value, 0)?;
        Ok(Node::new(&self.tape))
    }

    fn text(&self, text: &Bound<PyString>) -> PyResult<&'a str> {
        Ok(self.arena.alloc_str(text.to_str()?))
    }

    fn push(&mut self, key: &'a str, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        if depth > MAX_DEPTH {
            return Err(PyValueError::new_err(format!("a row is nested more than {MAX_DEPTH} levels deep")));
        }
        let entry = if let Ok(text) = value.cast_exact::<PyString>() {
            let not_unicode =
                |_| PyValueError::new_err(format!("The field {} holds a lone surrogate", repr::of_str(key)));
            Entry::string(key, self.text(text).map_err(not_unicode)?)
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract() {
                Ok(integer) => Entry::int(key, integer),
                Err(_) => Entry::big_int(key, self.text(&value.str()?)?),
            }
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            Entry::float(key, float.value(), "")
        } else if let Ok(boolean) = value.cast_exact::<PyBool>() {
            Entry::bool(key, boolean.is_true())
        } else if value.is_none() {
            Entry::null(key)
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            return self.object(key, dict.iter(), depth);
        } else if let Ok(list) = value.cast::<PyList>() {
            return self.array(key, list.iter(), depth);
        } else {
            return self.push_uncommon(key, value, depth);
        };
        self.tape.push(entry);
        Ok(())
    }

    fn object<'py>(
        &mut self,
        key: &'a str,
        members: impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)>,
        depth: usize,
    ) -> PyResult<()> {
        let (at, mut count, mut has_numbers) = (Entry::open(&mut self.tape, key, Kind::Object), 0, false);
        for (name, value) in members {
            let name = match name.cast::<PyString>() {
                Ok(name) => self.text(name)?,
                Err(_) if name.is_exact_instance_of::<PyInt>() => {
                    has_numbers = true;
                    self.text(&name.str()?)?
                }
                Err(_) => {
                    return Err(PyTypeError::new_err(format!("a row has the key {name:?}, which is not a string")));
                }
            };
            self.push(name, &value, depth + 1)?;
            count += 1;
        }
        Entry::close(&mut self.tape, at, count);
        let distinct =
            || Node::new(&self.tape[at..]).children().map(Node::key).collect::<std::collections::HashSet<_>>().len();
        if has_numbers && distinct() < count {
            return Err(PyValueError::new_err("a row has the same key as a number and as a string"));
        }
        Ok(())
    }

    fn array<'py>(
        &mut self,
        key: &'a str,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: usize,
    ) -> PyResult<()> {
        let at = Entry::open(&mut self.tape, key, Kind::Array);
        self.tape[at].mark = Mark::Sequence;
        let count = items.into_iter().try_fold(0, |count, item| self.push("", &item, depth + 1).map(|()| count + 1))?;
        Entry::close(&mut self.tape, at, count);
        Ok(())
    }

    #[cold]
    fn push_uncommon(&mut self, key: &'a str, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        let py = value.py();
        let is_a = |module: &str, class: &str| value.is_instance(&py.import(module)?.getattr(class)?);
        let class = value.get_type().name()?;
        let dtype: Option<String> = value.getattr("dtype").and_then(|dtype| dtype.getattr("kind")?.extract()).ok();
        let plain = if let Ok(tuple) = value.cast::<PyTuple>() {
            return self.array(key, tuple.iter(), depth);
        } else if class == "NaTType" || class == "NAType" {
            // The missing values of pandas.
            py.None().into_bound(py)
        } else if class == "datetime64" {
            // NumPy's `tolist` would give nanoseconds as a bare integer.
            Some(value.str()?).filter(|text| text != "NaT").into_pyobject(py)?
        } else if matches!(dtype.as_deref(), Some("M" | "m")) && class != "timedelta64" {
            return self.array(key, value.try_iter()?.collect::<PyResult<Vec<_>>>()?.into_iter(), depth);
        } else if value.hasattr("isoformat")? {
            value.call_method0("isoformat")?
        } else if value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>() {
            let encoded = base64::engine::general_purpose::STANDARD.encode(value.extract::<Vec<u8>>()?);
            self.tape.push(Entry::string(key, self.arena.alloc_str(&encoded)).marked(Mark::Bytes));
            return Ok(());
        } else if is_a("decimal", "Decimal")? {
            self.tape.push(Entry::float(key, value.extract()?, self.text(&value.str()?)?).marked(Mark::Decimal));
            return Ok(());
        } else if is_a("enum", "Enum")? {
            value.getattr("value")?
        } else if let Ok(mapping) = value.cast::<PyMapping>() {
            return self.object(
                key,
                mapping.items()?.extract::<Vec<(Bound<PyAny>, Bound<PyAny>)>>()?.into_iter(),
                depth,
            );
        } else if value.hasattr("tolist")? && class != "timedelta64" {
            // NumPy's scalars and arrays.
            value.call_method0("tolist")?
        } else if let Ok(text) = value.cast::<PyString>() {
            PyString::new(py, text.to_str()?).into_any()
        } else if value.is_instance_of::<PyInt>() {
            py.get_type::<PyInt>().call1((value,))?
        } else if value.is_instance_of::<PyFloat>() {
            PyFloat::new(py, value.extract()?).into_any()
        } else if is_a("uuid", "UUID")? || is_a("pathlib", "PurePath")? {
            value.str()?.into_any()
        } else {
            let field = repr::of_str(key);
            return Err(PyTypeError::new_err(format!(
                "The field {field} holds a value of type {class}, which no column can store"
            )));
        };
        self.push(key, &plain, depth + 1)
    }
}
