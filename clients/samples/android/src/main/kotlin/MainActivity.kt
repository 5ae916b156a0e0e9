package attestgate.sample

import android.app.Activity
import android.os.Bundle
import android.widget.Button
import android.widget.LinearLayout
import android.widget.ScrollView
import android.widget.TextView
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.cancel
import kotlinx.coroutines.launch

/** For each check: a button, what to do, and the result. */
class MainActivity : Activity() {
    private val scope = CoroutineScope(Dispatchers.Default)

    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        val list = LinearLayout(this)
        list.setOrientation(LinearLayout.VERTICAL)
        list.setPadding(32, 32, 32, 32)
        for ((index, check) in (application as SampleApp).checks.withIndex()) {
            val button = Button(this).apply { setText("${index + 1}. ${check.title}") }
            val result = TextView(this).apply { setTextIsSelectable(true) }
            button.setOnClickListener {
                result.setText("Running…")
                scope.launch {
                    val outcome = check.run()
                    runOnUiThread { result.setText(outcome) }
                }
            }
            list.addView(button)
            list.addView(TextView(this).apply { setText(check.instruction) })
            list.addView(result)
        }
        val screen = ScrollView(this)
        screen.setFitsSystemWindows(true)
        screen.addView(list)
        setContentView(screen)
    }

    override fun onDestroy() {
        scope.cancel()
        super.onDestroy()
    }
}
