//! Between the tape and Python objects.

use base64::Engine;
use bumpalo::Bump;
use foldhash::HashMap;
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    IntoPyDict, PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple,
};

use crate::json::text::{self, Style};
use crate::json::{Entry, Kind, MAX_DEPTH, Mark, Node, repr, same_key};

/// Keys made of data could be endless.
const MAX_CACHED_KEYS: usize = 10_000;
const MAX_SEARCHED_KEYS: usize = 24;

/// Python strings for the keys seen so far: made and hashed once, not for every record.
#[derive(Default)]
pub struct Keys {
    strings: HashMap<Box<str>, Py<PyString>>,
    /// The keys of an earlier record, and a dict of them. A copy of that never has to grow.
    usual: Option<(Vec<UsualKey>, Py<PyDict>)>,
    written: WrittenFloats,
}

/// How the current record's floats were written, by the address of each one's object. One that a transform hands back
/// untouched then keeps every digit. The objects are held, so that no other takes their address.
type WrittenFloats = HashMap<usize, (Py<PyAny>, Box<str>)>;

/// A quick test, which most floats pass, that Python would print a float's text back.
fn is_as_python_prints(text: &str) -> bool {
    let has_spare_zero = text.ends_with('0') && !text.ends_with(".0");
    text.len() <= 16 && !has_spare_zero && !text.contains(['e', 'E']) && !text.contains("0.0000")
}

type UsualKey = (Box<str>, Py<PyString>);

impl Keys {
    /// As `convert`, and quicker if records have the same keys.
    pub fn convert_record<'py>(&mut self, py: Python<'py>, record: Node) -> PyResult<Bound<'py, PyAny>> {
        let has_keys = |keys: &[UsualKey]| {
            keys.len() == record.count()
                && record.children().zip(keys).all(|(member, key)| same_key(member.key(), &key.0))
        };
        self.written.clear();
        if self.usual.is_none() {
            let keys =
                record.children().map(|member| (member.key().into(), PyString::intern(py, member.key()).unbind()));
            let keys: Vec<UsualKey> = keys.collect();
            let empty = keys.iter().map(|(_, key)| (key, py.None())).into_py_dict(py)?;
            self.usual = Some((keys, empty.unbind()));
        }
        let Some((keys, empty)) = self.usual.take_if(|(keys, _)| has_keys(keys)) else {
            return self.convert(py, record);
        };
        let dict = empty.bind(py).copy()?;
        for (member, (_, key)) in record.children().zip(&keys) {
            dict.set_item(key, self.convert(py, member)?)?;
        }
        self.usual = Some((keys, empty));
        Ok(dict.into_any())
    }

    /// The value as `json.loads` would give it.
    fn convert<'py>(&mut self, py: Python<'py>, node: Node) -> PyResult<Bound<'py, PyAny>> {
        Ok(match node.kind() {
            _ if node.is_stored_as_null() => py.None().into_bound(py),
            Kind::String => PyString::new(py, node.text()).into_any(),
            Kind::Int => PyInt::new(py, node.as_int()).into_any(),
            Kind::Float => {
                let float = PyFloat::new(py, node.as_float()).into_any();
                if !is_as_python_prints(node.text()) {
                    self.written.insert(float.as_ptr().addr(), (float.clone().unbind(), node.text().into()));
                }
                float
            }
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
                    if let Some(key) = self.strings.get(member.key()) {
                        dict.set_item(key, value)?;
                    } else if self.strings.len() < MAX_CACHED_KEYS {
                        let key = PyString::intern(py, member.key());
                        dict.set_item(&key, value)?;
                        self.strings.insert(member.key().into(), key.unbind());
                    } else {
                        dict.set_item(member.key(), value)?;
                    }
                }
                dict.into_any()
            }
        })
    }
}

/// A line for each record. One that JSON cannot hold gives a line that says why, and is then rejected.
#[pyfunction]
pub fn json_lines<'py>(py: Python<'py>, records: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let (arena, keys, mut lines) = (Bump::new(), Keys::default(), String::new());
    let mut writer = TapeWriter::new(&arena, &keys);
    // Each is written before the next is asked for, since a generator may yield one dict again and again.
    for record in records.try_iter()? {
        let record = record?;
        match writer.read(&record) {
            Ok(value) => text::push(&mut lines, value, Style::Compact),
            Err(error) if error.is_instance_of::<PyException>(py) => {
                let shown = record.repr().map(|shown| shown.to_string_lossy().into_owned()).unwrap_or_default();
                lines.push_str(&format!("({}) {shown}", error.value(py)).replace(['\n', '\r'], " "));
            }
            Err(error) => return Err(error),
        }
        lines.push('\n');
    }
    Ok(PyBytes::new(py, lines.as_bytes()))
}

/// Puts Python values on a tape. Dates, times and decimals become the text that their columns read.
pub struct TapeWriter<'a> {
    pub tape: Vec<Entry<'a>>,
    arena: &'a Bump,
    /// A transform mostly returns the key objects that it was given, whose text is known.
    usual_keys: &'a [UsualKey],
    written: &'a WrittenFloats,
}

impl<'a> TapeWriter<'a> {
    pub fn new(arena: &'a Bump, keys: &'a Keys) -> Self {
        let usual_keys = keys.usual.as_ref().map_or(&[][..], |(keys, _)| &keys[..keys.len().min(MAX_SEARCHED_KEYS)]);
        Self { tape: Vec::with_capacity(20), arena, usual_keys, written: &keys.written }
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
        if depth > MAX_DEPTH
            || (depth == MAX_DEPTH && (value.is_instance_of::<PyDict>() || value.is_instance_of::<PyList>()))
        {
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
            Entry::float(key, float.value(), self.written.get(&float.as_ptr().addr()).map_or("", |(_, text)| text))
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
            let name = if let Some((text, _)) = self.usual_keys.iter().find(|(_, usual)| usual.is(&name)) {
                text
            } else if let Ok(name) = name.cast::<PyString>() {
                self.text(name)?
            } else if name.is_exact_instance_of::<PyInt>() {
                has_numbers = true;
                self.text(&name.str()?)?
            } else {
                return Err(PyTypeError::new_err(format!("a row has the key {name:?}, which is not a string")));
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
