// The part of Python's stable ABI, as of 3.10, that calls.cpp uses. Each name is looked up when the
// library is opened, so building it takes no Python headers and no import library.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

namespace absa {

struct Object;
using Size = intptr_t;

struct Method {  // PyMethodDef
  const char* name;
  Object* (*function)(Object* self, Object* const* arguments, Size count);
  int flags = 0x80;  // METH_FASTCALL
  const char* documentation = nullptr;
};

#define ABSA_PYTHON(X)                                     \
  X(_Py_NoneStruct, Object)                                \
  X(_Py_FalseStruct, Object)                               \
  X(_Py_TrueStruct, Object)                                \
  X(PyBytes_Type, Object)                                  \
  X(PyDict_Type, Object)                                   \
  X(PyFloat_Type, Object)                                  \
  X(PyList_Type, Object)                                   \
  X(PyLong_Type, Object)                                   \
  X(PyTuple_Type, Object)                                  \
  X(PyUnicode_Type, Object)                                \
  X(Py_DecRef, void(Object*))                              \
  X(Py_NewRef, Object*(Object*))                           \
  X(PyBytes_AsString, char*(Object*))                      \
  X(PyBytes_FromStringAndSize, Object*(const char*, Size)) \
  X(PyBytes_Size, Size(Object*))                           \
  X(PyCapsule_GetPointer, void*(Object*, const char*))     \
  X(PyCFunction_NewEx, Object*(Method*, Object*, Object*)) \
  X(PyDict_Next, int(Object*, Size*, Object**, Object**))  \
  X(PyErr_Clear, void())                                   \
  X(PyErr_ExceptionMatches, int(Object*))                  \
  X(PyErr_Occurred, Object*())                             \
  X(PyEval_RestoreThread, void(void*))                     \
  X(PyEval_SaveThread, void*())                            \
  X(PyExc_Exception, Object*)                              \
  X(PyFloat_AsDouble, double(Object*))                     \
  X(PyList_GetItem, Object*(Object*, Size))                \
  X(PyList_Size, Size(Object*))                            \
  X(PyLong_AsLongLong, long long(Object*))                 \
  X(PyLong_FromLongLong, Object*(long long))               \
  X(PyObject_CallFunctionObjArgs, Object*(Object*, ...))   \
  X(PyObject_CallNoArgs, Object*(Object*))                 \
  X(PyObject_CallObject, Object*(Object*, Object*))        \
  X(PyObject_GetAttr, Object*(Object*, Object*))           \
  X(PyObject_Type, Object*(Object*))                       \
  X(PyTuple_GetItem, Object*(Object*, Size))               \
  X(PyTuple_New, Object*(Size))                            \
  X(PyTuple_SetItem, int(Object*, Size, Object*))          \
  X(PyTuple_Size, Size(Object*))                           \
  X(PyType_IsSubtype, int(Object*, Object*))               \
  X(PyUnicode_AsUTF8AndSize, const char*(Object*, Size*))

#define ABSA_DECLARE(name, ...) inline std::add_pointer_t<__VA_ARGS__> name;
ABSA_PYTHON(ABSA_DECLARE)

// Returns whether `find` knew every name.
inline bool find_python(void* (*find)(const char*)) {
#define ABSA_FIND(name, ...) (name = reinterpret_cast<decltype(name)>(find(#name))) &&
  return ABSA_PYTHON(ABSA_FIND) true;
}

struct Release {
  void operator()(Object* object) const { Py_DecRef(object); }
};
using Owned = std::unique_ptr<Object, Release>;  // null if Python raised

// Borrowed from the object, which keeps its type alive.
inline Object* type_of(Object* object) {
  Object* type = PyObject_Type(object);
  Py_DecRef(type);
  return type;
}

}  // namespace absa
