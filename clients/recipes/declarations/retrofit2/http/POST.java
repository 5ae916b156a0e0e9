// The parts of Retrofit that the recipe calls, for type checking.
package retrofit2.http;

public @interface POST { String value(); }
