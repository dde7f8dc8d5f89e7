// What a repeated call does in place of Python: it is recognised, and its recording is played.
// absa_kernels/backends/calls.py opens this library, and says what each function takes.
#include <cstring>

#include "../arguments.h"
#include "dlpack.h"

namespace absa {
namespace {

struct {
  const Exchange* exchange;
  Object *tensor, *parameter;  // the two types that are plain
  Object *is_neg, *requires_grad, *version;
} torch;

bool read(Object* object, Tensor* tensor) { return torch.exchange->read(object, tensor) == 0; }

// Bytes that are equal for two calls only if nothing that was added differs. Each `add` returns
// whether it could.
class Key {
 public:
  bool add_each(Object* tuple, bool (Key::*add_one)(Object*)) {
    const Size count = PyTuple_Size(tuple);
    for (Size i = 0; i < count; ++i)
      if (!(this->*add_one)(PyTuple_GetItem(tuple, i))) return false;
    return count >= 0;
  }

  bool add_value(Object* value) {
    if (value == _Py_NoneStruct) return add('n');
    if (value == _Py_FalseStruct) return add('0');
    if (value == _Py_TrueStruct) return add('1');
    Object* type = type_of(value);
    if (type == torch.tensor || type == torch.parameter) return add('t') && add_tensor(value);
    if (type == PyLong_Type) return add('i') && add(PyLong_AsLongLong(value)) && !PyErr_Occurred();
    if (type == PyFloat_Type) return add('f') && add(PyFloat_AsDouble(value));
    if (type == PyBytes_Type)
      return add('b') && add_text(PyBytes_AsString(value), PyBytes_Size(value));
    if (type == PyUnicode_Type) {
      Size size = 0;
      const char* text = PyUnicode_AsUTF8AndSize(value, &size);
      return text && add('s') && add_text(text, size);
    }
    return PyType_IsSubtype(type, PyTuple_Type) && add('(') && add(type) &&
           add_each(value, &Key::add_value) && add(')');
  }

  bool add_result(Object* function) { return add_owned(Owned(PyObject_CallNoArgs(function))); }

  bool add_version(Object* tensor) {
    return add_owned(Owned(PyObject_GetAttr(tensor, torch.version)));
  }

  bool add_address(Object* object) {
    Tensor tensor;
    return read(object, &tensor) && add(tensor.data + tensor.offset);
  }

  // The identity of each item of a list, or of each key and value of a dict.
  bool add_contents(Object* holder) {
    Object *type = type_of(holder), *key, *value;
    bool added = true;
    if (type == PyList_Type) {
      for (Size i = PyList_Size(holder); i--;) added &= add(PyList_GetItem(holder, i));
    } else if (PyType_IsSubtype(type, PyDict_Type)) {
      for (Size at = 0; PyDict_Next(holder, &at, &key, &value);) added &= add(key) && add(value);
    } else {
      added = false;
    }
    return added && add(Size{0});
  }

  // The bytes, or None unless they are `complete`. Only an interruption is raised: whatever else
  // is wrong with a call, Python's own checks say it better.
  Object* finish(bool complete) const {
    if (complete) return PyBytes_FromStringAndSize(bytes_, size_);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(*PyExc_Exception)) return nullptr;
    PyErr_Clear();
    return Py_NewRef(_Py_NoneStruct);
  }

 private:
  // Only one that a CPU kernel can read through its address.
  bool add_tensor(Object* object) {
    Tensor tensor;
    if (!read(object, &tensor) || tensor.device_type != Tensor::kCpu || !tensor.data) return false;
    const Size bytes = tensor.rank * sizeof(int64_t);
    if (!(add(tensor.dtype) && add_text(tensor.shape, bytes) && add_memory(tensor.strides, bytes) &&
          add_owned(Owned(PyObject_GetAttr(object, torch.requires_grad)))))
      return false;
    const Owned negated(PyObject_CallFunctionObjArgs(torch.is_neg, object, nullptr));
    return negated.get() == _Py_FalseStruct;
  }

  bool add_owned(Owned value) { return value && add_value(value.get()); }
  bool add_text(const void* text, Size size) { return add(size) && add_memory(text, size); }

  // A number, an address, or the letter that says what follows.
  template <class Word>
  bool add(Word word) {
    return add_memory(&word, sizeof word);
  }

  bool add_memory(const void* memory, Size size) {
    if (size > Size{sizeof bytes_} - size_) return false;
    if (size) std::memcpy(bytes_ + size_, memory, size);
    size_ += size;
    return true;
  }

  char bytes_[4096];
  Size size_ = 0;
};

Object* describe(Object*, Object* const* arguments, Size count) {
  Key key;
  bool complete = true;
  for (Size i = 1; complete && i < count; ++i) complete = key.add_value(arguments[i]);
  return key.finish(complete && key.add_each(arguments[0], &Key::add_result));
}

Object* stamp(Object*, Object* const* arguments, Size) {
  Key key;
  return key.finish(key.add_each(arguments[0], &Key::add_contents) &&
                    key.add_each(arguments[1], &Key::add_address) &&
                    key.add_each(arguments[2], &Key::add_version));
}

Object* launch(Object*, Object* const* arguments, Size count) {
  const auto kernel = reinterpret_cast<int (*)(const void*)>(PyLong_AsLongLong(arguments[0]));
  Object *fail = arguments[1], *recorded = arguments[2];
  const Owned copy(PyBytes_FromStringAndSize(PyBytes_AsString(recorded), PyBytes_Size(recorded)));
  if (!copy) return nullptr;
  char* call = PyBytes_AsString(copy.get());
  for (Size i = 3; i < count; i += 2) {
    Tensor tensor;
    if (!read(arguments[i + 1], &tensor)) return nullptr;
    const char* address = tensor.data + tensor.offset;
    std::memcpy(call + PyLong_AsLongLong(arguments[i]), &address, sizeof address);
  }

  void* thread = PyEval_SaveThread();
  const int result = kernel(call);
  PyEval_RestoreThread(thread);
  if (!result) return Py_NewRef(_Py_NoneStruct);
  const Owned number(PyLong_FromLongLong(result));
  return PyObject_CallFunctionObjArgs(fail, number.get(), nullptr);
}

// The values that `operands` stand for.
Owned gather(Object* operands, Object* inputs, Object* made) {
  const Size count = PyTuple_Size(operands);
  Owned values(PyTuple_New(count));
  for (Size i = 0; values && i < count; ++i) {
    Object *operand = PyTuple_GetItem(operands, i), *value;
    if (type_of(operand) != PyLong_Type)
      value = PyTuple_GetItem(operand, 0);
    else if (const Size index = PyLong_AsLongLong(operand); index < 0)
      value = PyTuple_GetItem(made, ~index);
    else
      value = PyTuple_GetItem(inputs, index);
    if (!value) return nullptr;
    PyTuple_SetItem(values.get(), i, Py_NewRef(value));
  }
  return values;
}

Object* play(Object*, Object* const* arguments, Size) {
  Object *steps = arguments[0], *results = arguments[1], *inputs = arguments[2];
  const Size count = PyTuple_Size(steps);
  const Owned made(PyTuple_New(count));
  if (!made) return nullptr;
  for (Size i = 0; i < count; ++i) {
    Object* step = PyTuple_GetItem(steps, i);
    const Owned values = gather(PyTuple_GetItem(step, 1), inputs, made.get());
    Object* result = values ? PyObject_CallObject(PyTuple_GetItem(step, 0), values.get()) : nullptr;
    if (!result) return nullptr;
    PyTuple_SetItem(made.get(), i, result);
  }
  return gather(results, inputs, made.get()).release();
}

Method methods[] = {{"describe", describe}, {"stamp", stamp}, {"launch", launch}, {"play", play}};

}  // namespace

// Whether this Python and this PyTorch have all that is needed. The objects are kept for good.
ABSA_EXPORT bool absa_calls_open(void* (*find)(const char*), Object* exchange, Object* tensor,
                                 Object* parameter, Object* is_neg, Object* requires_grad,
                                 Object* version) {
  if (!find_python(find)) return false;
  const auto* api = static_cast<Exchange*>(PyCapsule_GetPointer(exchange, "dlpack_exchange_api"));
  if (!api || api->major != 1 || !api->read) return PyErr_Clear(), false;
  torch = {api,
           Py_NewRef(tensor),
           Py_NewRef(parameter),
           Py_NewRef(is_neg),
           Py_NewRef(requires_grad),
           Py_NewRef(version)};
  return true;
}

// The one of `methods` that has that name, as a built-in function.
ABSA_EXPORT Object* absa_calls_function(const char* name) {
  for (Method& method : methods)
    if (!std::strcmp(method.name, name)) return PyCFunction_NewEx(&method, nullptr, nullptr);
  return Py_NewRef(_Py_NoneStruct);
}

}  // namespace absa
