"""The shared cache. Reflectors list and watch objects into stores; informers notify controllers."""
